//! An eviction that a scope has yet to make.

use std::time::Duration;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use crate::Cache;
use crate::backend::{Change, Receipt};
use crate::cache::{DelayedEvictions, Hold, Intent, OPEN_TRANSACTION};
use crate::cluster::TagSet;
use crate::declared::Writer;

/// How long a commit that was on its way may take to land.
pub(crate) const AGAIN_AFTER: Duration = Duration::from_secs(1);

/// Whether the database may still be working on a write whose scope has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    #[default]
    None,
    /// Strict clusters stay held for as long as a transaction may be open.
    Slight,
    /// As `Slight`, and the eviction is repeated at doubling delays.
    Serious,
}

/// What is to be evicted from one cache.
pub(crate) struct PendingEviction {
    pub cache: Cache,
    pub tags: TagSet,
    /// Whole kinds, in place of `|ok|` targets that a call never got to name. Evicting these is
    /// costly, so it is repeated only once, however serious the doubt.
    pub lost_kinds: TagSet,
    pub holds: Vec<Hold>,
    pub intents: SmallVec<[Intent; 1]>,
    pub again_after: Option<Duration>,
    pub doubt: Doubt,
    /// Each is sent the receipt of the final eviction.
    pub watchers: Vec<oneshot::Sender<Receipt>>,
}

impl PendingEviction {
    pub fn new(cache: Cache, tags: TagSet) -> Self {
        Self {
            cache,
            tags,
            lost_kinds: TagSet::default(),
            holds: Vec::new(),
            intents: SmallVec::new(),
            again_after: None,
            doubt: Doubt::None,
            watchers: Vec::new(),
        }
    }

    /// Merges this into the one for the same cache.
    pub fn add_to(self, all: &mut Vec<Self>) {
        let has_tags = !self.tags.is_empty() || !self.lost_kinds.is_empty();
        if !has_tags && self.holds.is_empty() && self.watchers.is_empty() {
            return;
        }
        match all.iter_mut().find(|other| other.cache.is(&self.cache)) {
            Some(other) => other.merge(self),
            None => {
                // There is seldom a second cache.
                all.reserve_exact(1);
                all.push(self);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.tags.extend(&other.tags);
        self.lost_kinds.extend(&other.lost_kinds);
        self.holds.extend(other.holds);
        self.intents.extend(other.intents);
        self.again_after = self.again_after.max(other.again_after);
        self.doubt = self.doubt.max(other.doubt);
        self.watchers.extend(other.watchers);
    }

    pub fn all_tags(&self) -> TagSet {
        let mut tags = self.tags.clone();
        tags.extend(&self.lost_kinds);
        tags
    }

    /// Evicts now. The eviction stays pending.
    pub fn evict(&self, backstop: Option<Writer>) -> Receipt {
        let merged = (!self.lost_kinds.is_empty()).then(|| self.all_tags());
        let tags = merged.as_ref().unwrap_or(&self.tags);
        self.cache.0.submit(match backstop {
            Some(writer) => Change::EvictWithBackstop(tags, writer),
            None => Change::Evict(tags),
        })
    }

    /// Schedules the evictions that catch a statement which is still running, or a lagging replica.
    pub fn schedule_repeats(&self) {
        let schedule = |delay, tags: &TagSet| {
            if !tags.is_empty() {
                DelayedEvictions::schedule(&self.cache, delay, tags, Vec::new());
            }
        };
        let doubling = std::iter::successors(Some(AGAIN_AFTER), |&delay| {
            (delay < OPEN_TRANSACTION).then(|| OPEN_TRANSACTION.min(delay * 2))
        });
        doubling
            .filter(|_| self.doubt == Doubt::Serious)
            .chain(self.again_after)
            .for_each(|delay| schedule(delay, &self.tags));
        schedule(self.again_after.unwrap_or(AGAIN_AFTER), &self.lost_kinds);
    }

    /// Evicts, schedules the repeats, and tells the watchers. The holds stay.
    pub fn evict_and_repeat(&mut self, backstop: Option<Writer>) -> Receipt {
        let receipt = self.evict(backstop);
        self.schedule_repeats();
        tell(std::mem::take(&mut self.watchers), receipt)
    }

    /// Ends the holds on strict clusters, once no commit can land any more.
    pub fn release_holds(self, receipts: &mut Vec<Receipt>) {
        // A statement can wait on a lock long after its caller has gone, as it can after a crash.
        let in_doubt = (self.doubt != Doubt::None).then_some(OPEN_TRANSACTION);
        match in_doubt.max(self.again_after) {
            _ if self.holds.is_empty() => {}
            Some(delay) => {
                DelayedEvictions::schedule(&self.cache, delay, &TagSet::default(), self.holds);
            }
            None => receipts.extend(self.holds.into_iter().map(Hold::release)),
        }
    }

    /// Protects writes whose commit no scope will see.
    pub fn hold_for_transaction(self) -> Receipt {
        let (cache, tags) = (&self.cache, self.all_tags());
        if let Some(delay) = self.again_after {
            DelayedEvictions::schedule(cache, OPEN_TRANSACTION + delay, &tags, Vec::new());
        }
        let receipt = DelayedEvictions::hold_for_transaction(cache, tags, self.holds);
        tell(self.watchers, receipt)
    }
}

fn tell(watchers: Vec<oneshot::Sender<Receipt>>, receipt: Receipt) -> Receipt {
    for watcher in watchers {
        let _ = watcher.send(receipt.clone());
    }
    receipt
}
