//! Counts, and the snapshot of them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::cluster::TagSet;
use crate::load::Function;
use crate::{Cache, clock};

/// Something that happened to one call.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    MemoryHit,
    RedisHit,
    SharedLoad,
    Miss,
    ExpiredServed,
    LoadError,
    Refused,
    Corrupt,
    LockBusy,
}

#[derive(Debug, Default)]
pub(crate) struct Observer {
    events: [AtomicU64; 9],
    loads: AtomicU64,
    evictions: AtomicU64,
    failed_evictions: AtomicU64,
    keys_deleted: AtomicU64,
}

impl Observer {
    #[inline]
    pub fn count(&self, _: &'static Function, event: Event) {
        self.events[event as usize].fetch_add(1, Relaxed);
    }

    pub fn loaded(&self, _: &'static Function, _took: Duration) {
        self.loads.fetch_add(1, Relaxed);
    }

    pub fn evicted(&self, tags: &TagSet) {
        self.evictions.fetch_add(tags.len() as u64, Relaxed);
    }

    pub fn eviction_failed(&self, tags: &TagSet) {
        self.failed_evictions.fetch_add(tags.len() as u64, Relaxed);
    }

    pub fn keys_deleted(&self, count: usize) {
        self.keys_deleted.fetch_add(count as u64, Relaxed);
    }
}

/// What one cache has done in this process, and its state now.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Calls answered from memory.
    pub memory_hits: u64,
    /// Calls answered from Redis.
    pub redis_hits: u64,
    /// Calls answered by another caller's load.
    pub shared_loads: u64,
    /// Calls that had to run their body.
    pub misses: u64,
    /// Bodies run, for misses and reloads.
    pub loads: u64,
    /// Bodies that returned an `Err`.
    pub load_errors: u64,
    /// Expired values that `stale` or `stale_if_error` served.
    pub expired_served: u64,
    /// Calls that `overload = fail` refused.
    pub refused: u64,
    /// Entries that could not be read, and counted as misses.
    pub corrupt: u64,
    /// Times that another process was loading the key.
    pub lock_failures: u64,
    /// Targets evicted.
    pub evictions: u64,
    /// Targets whose eviction did not reach Redis at the first try.
    pub failed_evictions: u64,
    /// Keys of evicted entries deleted from Redis.
    pub keys_deleted: u64,
    /// Targets waiting for Redis to return.
    pub retry_depth: usize,
    /// How long the oldest of them has waited.
    pub retry_age: Duration,
    /// Entries in memory.
    pub entries: usize,
    /// The bytes that they take.
    pub bytes: usize,
    /// Whether hits are served from memory without asking Redis.
    pub leased: bool,
}

impl Cache {
    /// A snapshot of this cache's counts and state.
    ///
    /// ```
    /// assert_eq!(cache_runtime::Cache::memory().stats().misses, 0);
    /// ```
    pub fn stats(&self) -> Stats {
        let core = &*self.0;
        let count = |event: Event| core.observer.events[event as usize].load(Relaxed);
        #[cfg(feature = "redis")]
        let retries = core.remote.as_ref().map(|remote| remote.retries());
        #[cfg(not(feature = "redis"))]
        let retries = None;
        let (retry_depth, retry_age) = retries.unwrap_or_default();
        Stats {
            memory_hits: count(Event::MemoryHit),
            redis_hits: count(Event::RedisHit),
            shared_loads: count(Event::SharedLoad),
            misses: count(Event::Miss),
            loads: core.observer.loads.load(Relaxed),
            load_errors: count(Event::LoadError),
            expired_served: count(Event::ExpiredServed),
            refused: count(Event::Refused),
            corrupt: count(Event::Corrupt),
            lock_failures: count(Event::LockBusy),
            evictions: core.observer.evictions.load(Relaxed),
            failed_evictions: core.observer.failed_evictions.load(Relaxed),
            keys_deleted: core.observer.keys_deleted.load(Relaxed),
            retry_depth,
            retry_age,
            entries: core.memory.len(),
            bytes: core.memory.bytes(),
            leased: core.view.lease.is_held(clock::coarse()),
        }
    }
}
