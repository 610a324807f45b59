//! What a scope has to evict when it ends.

use std::time::Duration;

use tokio::sync::oneshot;

use super::change::{Change, Receipt};
use super::hold::Hold;
use super::later::{Later, OPEN_TRANSACTION};
use crate::Cache;
use crate::cluster::TagSet;

/// What is to be evicted from one cache.
pub(super) struct Debt {
    pub cache: Cache,
    pub tags: TagSet,
    pub holds: Vec<Hold>,
    pub again_after: Option<Duration>,
    /// Its writes were made in the caller's transaction, so a rollback cancels it.
    pub is_undoable: bool,
    /// Nobody saw its writes end, so the database may still be working on them.
    pub is_in_doubt: bool,
    /// Each is sent the receipt of the eviction that pays it.
    pub watchers: Vec<oneshot::Sender<Receipt>>,
}

impl Debt {
    pub fn new(cache: Cache, tags: TagSet) -> Self {
        Self {
            cache,
            tags,
            holds: Vec::new(),
            again_after: None,
            is_undoable: false,
            is_in_doubt: false,
            watchers: Vec::new(),
        }
    }

    pub fn add_to(self, debts: &mut Vec<Self>) {
        if self.tags.is_empty() && self.holds.is_empty() && self.watchers.is_empty() {
            return;
        }
        let is_alike = |other: &&mut Self| {
            other.cache.is(&self.cache) && other.is_undoable == self.is_undoable
        };
        let Some(other) = debts.iter_mut().find(is_alike) else {
            return debts.push(self);
        };
        other.tags.extend(&self.tags);
        other.holds.extend(self.holds);
        other.again_after = other.again_after.max(self.again_after);
        other.is_in_doubt |= self.is_in_doubt;
        other.watchers.extend(self.watchers);
    }

    /// Evicts without settling the debt.
    pub fn evict(&self) -> Receipt {
        self.cache.0.submit(Change::Evict(&self.tags))
    }

    pub fn pay(mut self, receipts: &mut Vec<Receipt>) {
        let receipt = self.evict();
        receipts.push(tell(self.watchers, receipt));
        if self.is_in_doubt && !self.holds.is_empty() {
            // A statement can wait on a lock long after its caller has gone, as it can after a crash.
            let holds = std::mem::take(&mut self.holds);
            let delay = OPEN_TRANSACTION.max(self.again_after.unwrap_or_default());
            Later::schedule(&self.cache, delay, &TagSet::default(), holds);
        }
        match self.again_after {
            // Strict clusters stay held for as long as a commit may still land.
            Some(delay) => Later::schedule(&self.cache, delay, &self.tags, self.holds),
            None => receipts.extend(self.holds.into_iter().map(Hold::release)),
        }
    }

    /// For writes whose commit no scope will see.
    pub fn hold_for_transaction(self) -> Receipt {
        if let Some(delay) = self.again_after {
            Later::schedule(
                &self.cache,
                OPEN_TRANSACTION + delay,
                &self.tags,
                Vec::new(),
            );
        }
        let receipt = Later::hold_for_transaction(&self.cache, self.tags, self.holds);
        tell(self.watchers, receipt)
    }
}

fn tell(watchers: Vec<oneshot::Sender<Receipt>>, receipt: Receipt) -> Receipt {
    for watcher in watchers {
        let _ = watcher.send(Receipt(receipt.0.clone()));
    }
    receipt
}
