//! The part of a write scope that the calls inside it can reach.

use std::sync::Arc;

use parking_lot::Mutex;

use super::pending::PendingEviction;
use crate::declared::Mutation;
use crate::handle::Commit;

pub(crate) struct Collector {
    pub(crate) outer: Option<Arc<Collector>>,
    /// Whether the calls inside leave all evicting to this scope, or to one around it.
    pub(crate) defers: bool,
    /// `None` once the scope has ended.
    state: Mutex<Option<ScopeState>>,
}

/// The `#[evicts]` call that a scope belongs to.
pub(crate) struct OwnCall {
    pub mutation: &'static Mutation,
    pub commit: Commit,
    /// The targets that the call itself names.
    pub eviction: PendingEviction,
}

#[derive(Default)]
pub(crate) struct ScopeState {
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

impl Collector {
    pub(crate) fn new(outer: Option<Arc<Self>>, own: Option<OwnCall>) -> Self {
        Self {
            defers: own.is_none() || outer.as_ref().is_some_and(|outer| outer.defers),
            outer,
            state: Mutex::new(Some(ScopeState {
                own,
                ..ScopeState::default()
            })),
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.state.lock().is_some()
    }

    /// Takes over an eviction. Gives it back if the scope has ended.
    pub(crate) fn adopt(&self, eviction: PendingEviction) -> Option<PendingEviction> {
        let mut state = self.state.lock();
        let Some(state) = state.as_mut() else {
            return Some(eviction);
        };
        eviction.add_to(&mut state.inner);
        None
    }

    /// Does nothing if the scope has ended.
    pub(crate) fn with(&self, visit: impl FnOnce(&mut ScopeState)) {
        self.state.lock().as_mut().map(visit);
    }

    /// Visits the scopes around this one.
    pub(crate) fn with_enclosing(&self, mut visit: impl FnMut(&mut ScopeState)) {
        std::iter::successors(self.outer.as_deref(), |scope| scope.outer.as_deref())
            .for_each(|scope| scope.with(&mut visit));
    }

    /// Tells the `#[evicts]` calls around this savepoint that they are in a transaction, up to the
    /// first scope that sees it commit.
    pub(crate) fn report_savepoint(&self) {
        let mut is_inside = true;
        self.with_enclosing(|state| {
            is_inside &= (state.own.as_ref())
                .is_some_and(|own| !matches!(own.commit, Commit::Inside | Commit::Presumed));
            state.saw_savepoint |= is_inside;
        });
    }

    pub(crate) fn close(&self) -> Option<ScopeState> {
        self.state.lock().take()
    }
}
