//! The part of a write scope that the calls inside it can reach.

use std::sync::Arc;

use parking_lot::Mutex;

use super::decide::{Activity, Commit};
use super::pending::PendingEviction;
use crate::declared::Mutation;

pub(crate) struct Collector {
    pub(super) outer: Option<Arc<Collector>>,
    /// Whether the calls inside leave all evicting to this scope, or to one around it.
    pub(super) defers: bool,
    /// `None` once the scope has ended.
    state: Mutex<Option<State>>,
}

/// The `#[evicts]` call that a scope belongs to.
pub(super) struct OwnCall {
    pub mutation: &'static Mutation,
    pub commit: Commit,
    /// The targets that the call itself names.
    pub eviction: PendingEviction,
}

#[derive(Default)]
pub(super) struct State {
    /// Absent for `deferred` and transactions.
    pub own: Option<OwnCall>,
    /// What the calls inside have left to this scope, for each cache.
    pub inner: Vec<PendingEviction>,
    /// How many transactions are open inside that will report how they end.
    pub open_transactions: usize,
    /// One of those was rolled back.
    pub saw_rollback: bool,
    /// One of those was committed, or may have been.
    pub saw_commit: bool,
    /// The body released a savepoint of a transaction that it did not begin.
    pub saw_savepoint: bool,
    /// The body waited for something while none of those transactions was open.
    pub waited_elsewhere: bool,
}

impl State {
    pub fn activity(&self) -> Activity {
        match self {
            _ if self.saw_savepoint => Activity::Savepoint,
            _ if self.waited_elsewhere || self.own.is_none() => Activity::Other,
            _ if self.saw_commit => Activity::OnlyTransactions,
            _ if self.saw_rollback => Activity::OnlyRollbacks,
            _ => Activity::Other,
        }
    }
}

impl Collector {
    pub(super) fn new(outer: Option<Arc<Self>>, own: Option<OwnCall>) -> Self {
        Self {
            defers: own.is_none() || outer.as_ref().is_some_and(|outer| outer.defers),
            outer,
            state: Mutex::new(Some(State {
                own,
                ..State::default()
            })),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.state.lock().is_some()
    }

    /// Takes over an eviction. Gives it back if the scope has ended.
    pub(super) fn adopt(&self, eviction: PendingEviction) -> Option<PendingEviction> {
        let mut state = self.state.lock();
        let Some(state) = state.as_mut() else {
            return Some(eviction);
        };
        eviction.add_to(&mut state.inner);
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
    pub(super) fn report_savepoint(&self) {
        let mut is_inside = true;
        self.with_enclosing(|state| {
            is_inside &= (state.own.as_ref()).is_some_and(|own| own.commit != Commit::Inside);
            state.saw_savepoint |= is_inside;
        });
    }

    pub(super) fn close(&self) -> Option<State> {
        self.state.lock().take()
    }
}
