//! For authors of database integrations, such as `cache-postgres`. Applications use
//! [`deferred`](crate::deferred).
//!
//! A [`Scope`] is `deferred` for code that knows how the transaction ended:
//!
//! ```
//! use cache_runtime::transaction::{Outcome, Scope};
//! use cache_runtime::{Cache, Cluster, evicts};
//! # struct Transaction;
//!
//! #[derive(Cluster)]
//! struct Project(u64);
//!
//! #[evicts(Project(id))]
//! async fn rename(tx: &mut Transaction, id: u64) {}
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let scope = Scope::open();
//! let mut tx = Transaction; // BEGIN
//! scope.enclose(rename(&mut tx, 42)).await;
//! let owed = scope.owed(); // what an outbox stores, before COMMIT
//! assert_eq!(owed[0].targets.iter().next().unwrap().as_str(), "project:42");
//!
//! let delivery = scope.end(Outcome::Committed).await;
//! assert!(delivery.confirmed().await); // what an outbox waits for, before it forgets
//! # }
//! ```

use std::time::Duration;

use tokio::sync::oneshot;

use super::change::Receipt;
use super::debt::Debt;
use super::scope::{self, AGAIN_AFTER, Ending};
use crate::cluster::TagSet;
use crate::{Cache, Targets};

/// One transaction or savepoint. Dropping it ends it as [`Outcome::Unknown`].
pub struct Scope(scope::Scope);

/// How a transaction or savepoint ended.
///
/// A rollback cancels only the evictions of functions that take the transaction as an argument.
/// Any other `#[evicts]` function may have written on a connection of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Evicts.
    Committed,
    /// Evicts nothing. Nor does an enclosing `#[evicts]` call that fails, if it has `on = ok` or its
    /// body awaits nothing but one call of a function named `transaction`.
    RolledBack,
    /// The commit got no answer. Evicts now, and again later.
    Unknown,
    /// Leaves the evictions to the scope around it. With none, holds the clusters for 30 s, and those
    /// of the `#[evicts]` calls around it.
    SavepointReleased,
    /// Evicts nothing.
    SavepointRolledBack,
}

/// What a commit would oblige this process to evict from one cache.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Owed {
    /// The cache.
    pub cache: Cache,
    /// The targets of the calls inside the scope, and of the `#[evicts]` calls around it.
    pub targets: Targets,
    /// How long after the commit they are to be evicted a second time.
    pub again_after: Option<Duration>,
    /// Whether a call around the scope will name more targets from its result, with `|ok|`.
    pub is_incomplete: bool,
}

/// Tells whether all that was [owed](Scope::owed) has been evicted.
#[derive(Default)]
pub struct Delivery(Option<Vec<oneshot::Receiver<Receipt>>>);

impl Scope {
    /// Opens a scope inside the current one, if any. Do it before waiting for a connection.
    pub fn open() -> Self {
        let scope = scope::Scope::new(None);
        scope
            .collector
            .with_enclosing(|state| state.transactions += 1);
        Self(scope)
    }

    /// Runs the transaction's body. In it, evictions wait and cached calls store nothing.
    pub fn enclose<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        self.0.enclose(body)
    }

    /// What is owed so far, for each cache.
    pub fn owed(&self) -> Vec<Owed> {
        let mut all = Vec::new();
        self.0.collector.with(|state| {
            for debt in &state.debts {
                Owed::add(&mut all, debt, debt.again_after, false);
            }
        });
        self.add_enclosing(&mut all);
        all
    }

    fn add_enclosing(&self, all: &mut Vec<Owed>) {
        self.0.collector.with_enclosing(|state| {
            if let Some((mutation, debt)) = &state.own {
                Owed::add(all, debt, mutation.again_after, mutation.targets_output);
            }
        });
    }

    /// Makes the evictions that the outcome calls for, and returns once they have taken effect. One
    /// that cannot be delivered is counted, logged and retried.
    pub async fn end(self, outcome: Outcome) -> Delivery {
        let mut delivery = Delivery::default();
        match outcome {
            Outcome::Committed => delivery = self.bind_enclosing(Ending::Succeeded),
            Outcome::RolledBack => {
                self.undo();
                self.0
                    .collector
                    .with_enclosing(|state| state.rolled_back = true);
            }
            Outcome::SavepointRolledBack => self.undo(),
            Outcome::Unknown => drop(self.bind_enclosing(Ending::Unknown)),
            Outcome::SavepointReleased => self.0.collector.mark_enclosing_uncommitted(),
        }
        let ending = match outcome {
            Outcome::Committed | Outcome::RolledBack => Ending::Succeeded,
            Outcome::SavepointReleased | Outcome::SavepointRolledBack => Ending::Uncommitted,
            Outcome::Unknown => Ending::Unknown,
        };
        self.0.end(ending).await;
        delivery
    }

    fn undo(&self) {
        self.0.collector.with(|state| {
            for debt in state.debts.iter_mut().filter(|debt| debt.is_undoable) {
                // Its holds remain, to be released like any others.
                debt.tags = TagSet::default();
                (debt.again_after, debt.is_in_doubt) = (None, false);
            }
        });
    }

    /// After a commit, the `#[evicts]` calls around it evict however they end: neither `on = ok` nor
    /// the rollback of another transaction can undo it.
    fn bind_enclosing(&self, ending: Ending) -> Delivery {
        let collector = &self.0.collector;
        let mut debts = Vec::new();
        collector.with(|state| {
            let caches = state.debts.iter().map(|debt| debt.cache.clone());
            debts.extend(caches.map(|cache| Debt::new(cache, TagSet::default())));
        });
        let mut enclosing = Vec::new();
        self.add_enclosing(&mut enclosing);
        debts.extend(enclosing.into_iter().map(|owed| Debt {
            again_after: owed.again_after,
            ..Debt::new(owed.cache, owed.targets.tags)
        }));
        let receipts = debts.into_iter().map(|mut debt| {
            if ending == Ending::Unknown {
                debt.is_in_doubt = true;
                debt.again_after = debt.again_after.max(Some(AGAIN_AFTER));
            }
            let (watcher, receipt) = oneshot::channel();
            debt.watchers.push(watcher);
            let refused = match &collector.outer {
                Some(outer) => outer.take_on(debt),
                None => Some(debt),
            };
            refused.and_then(|debt| collector.take_on(debt));
            receipt
        });
        Delivery(Some(receipts.collect()))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        let mut is_open = false;
        self.0.collector.with(|_| is_open = true);
        if is_open {
            self.bind_enclosing(Ending::Unknown);
        }
        self.0
            .collector
            .with_enclosing(|state| state.transactions -= 1);
    }
}

impl Owed {
    fn add(all: &mut Vec<Self>, debt: &Debt, again_after: Option<Duration>, is_incomplete: bool) {
        let known = all.iter().position(|owed| owed.cache.is(&debt.cache));
        let index = known.unwrap_or_else(|| {
            all.push(Self {
                cache: debt.cache.clone(),
                targets: Targets::new(),
                again_after: None,
                is_incomplete: false,
            });
            all.len() - 1
        });
        let owed = &mut all[index];
        owed.targets.tags.extend(&debt.tags);
        owed.again_after = owed.again_after.max(again_after);
        owed.is_incomplete |= is_incomplete;
    }
}

impl Delivery {
    /// Whether the transaction committed, and its evictions took effect at the first attempt. They
    /// have not if a call around it ended without naming its `|ok|` targets.
    ///
    /// This is known only when the outermost `#[evicts]` call or scope has ended, so wait for it in
    /// another task.
    pub async fn confirmed(self) -> bool {
        let Some(receipts) = self.0 else {
            return false;
        };
        for receipt in receipts {
            let Ok(receipt) = receipt.await else {
                return false;
            };
            if receipt.settled().await.is_err() {
                return false;
            }
        }
        true
    }
}
