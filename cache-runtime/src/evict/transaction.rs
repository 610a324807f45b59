//! For authors of integrations, such as `cache-postgres` and `cache-tower`. Applications use
//! [`deferred`](crate::deferred) or [`Cache::request`].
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

use super::decide::Ending;
pub use super::request::Request;
use super::scope::{WriteScope, by_hand};
use crate::backend::Receipt;
use crate::cluster::TagSet;
use crate::context::{AGAIN_AFTER, Doubt, PendingEviction};
use crate::handle::Commit;
use crate::{Cache, Error, Target, Targets};

/// One transaction or savepoint. Dropping it ends it as [`Outcome::Unknown`].
pub struct Scope(WriteScope);

/// How a transaction or savepoint ended.
///
/// A rollback evicts too, since an `#[evicts]` function inside may have written on another connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Evicts once.
    Committed,
    /// Evicts once. An enclosing `#[evicts]` call with `on = ok` that then fails evicts nothing.
    RolledBack,
    /// The commit got no answer. Evicts now, and again at doubling delays for 30 s.
    Unknown,
    /// Leaves the evictions to the scope around it. With none, holds the clusters for 30 s, and those
    /// of the `#[evicts]` calls around it.
    SavepointReleased,
    /// Leaves the evictions to the scope around it. With none, holds the clusters for 30 s.
    SavepointRolledBack,
}

/// [`Cache::evict`] for a write that is known to be committed, such as one read from a change log.
/// Entries that are loaded just afterwards then live for their whole TTL.
///
/// # Errors
/// As [`Cache::evict`].
pub fn evict_committed<T: Target>(
    cache: &Cache,
    targets: T,
) -> impl Future<Output = Result<(), Error>> + use<T> {
    by_hand(cache.clone(), Targets::of(&targets), Commit::Inside)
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
        let scope = WriteScope::new(None);
        scope
            .collector
            .with_enclosing(|state| state.open_transactions += 1);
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
            for inner in &state.inner {
                let doubted = (inner.doubt == Doubt::Serious).then_some(AGAIN_AFTER);
                Owed::add(&mut all, inner, inner.again_after.max(doubted), false);
            }
        });
        self.add_enclosing(&mut all);
        all
    }

    fn add_enclosing(&self, all: &mut Vec<Owed>) {
        self.0.collector.with_enclosing(|state| {
            if let Some(own) = &state.own {
                let (mutation, eviction) = (own.mutation, &own.eviction);
                Owed::add(all, eviction, mutation.again_after, mutation.targets_output);
            }
        });
    }

    /// Makes the evictions that the outcome calls for, and returns once they have taken effect. One
    /// that cannot be delivered is counted, logged and retried.
    pub async fn end(self, outcome: Outcome) -> Delivery {
        let (collector, mut delivery) = (&self.0.collector, Delivery::default());
        match outcome {
            Outcome::Committed => delivery = self.bind_enclosing(Doubt::None),
            Outcome::Unknown => drop(self.bind_enclosing(Doubt::Serious)),
            Outcome::RolledBack => collector.with_enclosing(|state| state.saw_rollback = true),
            Outcome::SavepointReleased => collector.report_savepoint(),
            Outcome::SavepointRolledBack => {}
        }
        let ending = match outcome {
            Outcome::Committed | Outcome::RolledBack => Ending::Confirmed,
            Outcome::SavepointReleased | Outcome::SavepointRolledBack => Ending::Savepoint,
            Outcome::Unknown => Ending::Unknown,
        };
        self.0.end(ending).await;
        delivery
    }

    /// Registers the targets of the `#[evicts]` calls around a commit, so that they are evicted even if
    /// those calls fail with `on = ok`.
    fn bind_enclosing(&self, doubt: Doubt) -> Delivery {
        let collector = &self.0.collector;
        collector.with_enclosing(|state| state.saw_commit = true);
        let mut evictions = Vec::new();
        collector.with(|state| {
            let caches = state.inner.iter().map(|inner| inner.cache.clone());
            evictions.extend(caches.map(|cache| PendingEviction::new(cache, TagSet::default())));
        });
        let mut enclosing = Vec::new();
        self.add_enclosing(&mut enclosing);
        evictions.extend(enclosing.into_iter().map(|owed| PendingEviction {
            again_after: owed.again_after,
            ..PendingEviction::new(owed.cache, owed.targets.tags)
        }));
        let receipts = evictions.into_iter().map(|mut eviction| {
            let (watcher, receipt) = oneshot::channel();
            eviction.doubt = doubt;
            eviction.watchers.push(watcher);
            let refused = match &collector.outer {
                Some(outer) => outer.adopt(eviction),
                None => Some(eviction),
            };
            refused.and_then(|eviction| collector.adopt(eviction));
            receipt
        });
        Delivery(Some(receipts.collect()))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        if self.0.collector.is_open() {
            self.bind_enclosing(Doubt::Serious);
        }
        self.0
            .collector
            .with_enclosing(|state| state.open_transactions -= 1);
    }
}

impl Owed {
    fn add(
        all: &mut Vec<Self>,
        eviction: &PendingEviction,
        again_after: Option<Duration>,
        is_incomplete: bool,
    ) {
        let known = all.iter().position(|owed| owed.cache.is(&eviction.cache));
        let index = known.unwrap_or_else(|| {
            all.push(Self {
                cache: eviction.cache.clone(),
                targets: Targets::new(),
                again_after: None,
                is_incomplete: false,
            });
            all.len() - 1
        });
        let owed = &mut all[index];
        owed.targets.tags.extend(&eviction.all_tags());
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
