//! The part of a write scope that the calls inside it can reach.

use std::sync::Arc;

use parking_lot::Mutex;

use super::debt::Debt;
use crate::declared::Mutation;

pub(crate) struct Collector {
    pub(super) outer: Option<Arc<Collector>>,
    /// Whether the calls inside leave all evicting to the scope.
    pub(super) defers: bool,
    /// `None` once the scope has ended.
    state: Mutex<Option<State>>,
}

#[derive(Default)]
pub(super) struct State {
    /// The `#[evicts]` call that the scope is, if it is one, and what that call names itself.
    pub own: Option<(&'static Mutation, Debt)>,
    /// Left by the calls inside.
    pub debts: Vec<Debt>,
    /// How many transactions inside are open that will report how they end.
    pub transactions: usize,
    /// One of those was rolled back.
    pub rolled_back: bool,
    /// The body waited for something while none of those was open.
    pub waited_elsewhere: bool,
    /// The body made a savepoint of a transaction whose commit no scope inside it has seen.
    pub is_uncommitted: bool,
}

impl State {
    /// Whether all that the body can be seen to have done is a transaction that was rolled back.
    pub fn only_rolled_back(&self) -> bool {
        self.rolled_back && !self.waited_elsewhere && !self.is_uncommitted && self.debts.is_empty()
    }
}

impl Collector {
    pub(super) fn new(outer: Option<Arc<Self>>, own: Option<(&'static Mutation, Debt)>) -> Self {
        Self {
            defers: own.is_none() || outer.as_ref().is_some_and(|outer| outer.defers),
            outer,
            state: Mutex::new(Some(State {
                own,
                ..State::default()
            })),
        }
    }

    /// Gives the debt back if the scope has ended.
    pub(super) fn take_on(&self, debt: Debt) -> Option<Debt> {
        let mut state = self.state.lock();
        let Some(state) = state.as_mut() else {
            return Some(debt);
        };
        debt.add_to(&mut state.debts);
        None
    }

    /// Does nothing if the scope has ended.
    pub(super) fn with(&self, visit: impl FnOnce(&mut State)) {
        self.state.lock().as_mut().map(visit);
    }

    /// Visits the scopes around this one.
    pub(super) fn with_enclosing(&self, mut visit: impl FnMut(&mut State)) {
        std::iter::successors(self.outer.as_deref(), |scope| scope.outer.as_deref())
            .for_each(|scope| scope.with(&mut visit));
    }

    /// Tells the `#[evicts]` calls around this savepoint that they are in a transaction, up to the
    /// first scope that sees it commit.
    pub(super) fn mark_enclosing_uncommitted(&self) {
        let mut is_inside = true;
        self.with_enclosing(|state| {
            is_inside &= state.own.as_ref().is_some_and(|own| !own.0.commits_itself);
            state.is_uncommitted |= is_inside;
        });
    }

    pub(super) fn close(&self) -> Option<State> {
        self.state.lock().take()
    }
}
