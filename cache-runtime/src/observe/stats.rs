//! The snapshot of a cache's counts and state.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Event;
use crate::{Cache, clock};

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
        let functions = core.observer.functions();
        let count = |event: Event| functions.iter().map(|(_, all)| all[event as usize]).sum();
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
            loads: count(Event::Load),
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
