//! The snapshot of a cache's counts and state.

use std::time::Duration;

use super::{Event, RedisStats, Total};
use crate::cache::Core;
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
    /// The time that they took, in all.
    pub load_time: Duration,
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
    /// Hits that were compared with their body's result.
    pub samples: u64,
    /// Samples that differed, with no eviction to explain it.
    pub stale_samples: u64,
    /// Targets evicted.
    pub evictions: u64,
    /// Targets whose eviction did not reach Redis at the first try.
    pub failed_evictions: u64,
    /// Keys of evicted entries deleted from Redis.
    pub keys_deleted: u64,
    /// Scans of Redis's keys. No eviction needs one.
    pub scans: u64,
    /// The cursor steps of those scans.
    pub scan_steps: u64,
    /// Calls that are waiting for another's load.
    pub waiters: usize,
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
    /// Whether Redis is in use, if the cache has one.
    pub redis_up: Option<bool>,
    /// Redis's own figures, as of the last poll. They are asked for every 15 seconds.
    pub redis: Option<RedisStats>,
    /// An estimate of how far back Redis remembers evictions. Older entries there are misses. It is
    /// 365 days until `max_marks` is reached.
    pub marks_span: Option<Duration>,
}

impl Cache {
    /// A snapshot of this cache's counts and state.
    ///
    /// ```
    /// assert_eq!(cache_runtime::Cache::memory().stats().misses, 0);
    /// ```
    pub fn stats(&self) -> Stats {
        let observer = &self.0.observer;
        let functions = observer.functions();
        let count = |event| functions.iter().map(|(_, counts)| counts.of(event)).sum();
        let kinds = Vec::from_iter(observer.kinds.lock().values().copied());
        Stats {
            memory_hits: count(Event::MemoryHit),
            redis_hits: count(Event::RedisHit),
            shared_loads: count(Event::SharedLoad),
            misses: count(Event::Miss),
            loads: count(Event::Load),
            load_time: observer.load_time(),
            load_errors: count(Event::LoadError),
            expired_served: count(Event::ExpiredServed),
            refused: count(Event::Refused),
            corrupt: count(Event::Corrupt),
            lock_failures: count(Event::LockBusy),
            samples: count(Event::Sampled),
            stale_samples: count(Event::Stale),
            evictions: kinds.iter().map(|kind| kind.all).sum(),
            failed_evictions: kinds.iter().map(|kind| kind.failed).sum(),
            keys_deleted: observer.total(Total::KeysDeleted),
            scans: observer.total(Total::Scans),
            scan_steps: observer.total(Total::ScanSteps),
            ..self.0.state()
        }
    }
}

impl Core {
    /// The part of the snapshot that is not counts.
    pub(super) fn state(&self) -> Stats {
        let mut stats = Stats {
            entries: self.memory.len(),
            bytes: self.memory.bytes(),
            waiters: self.flights.waiters(),
            leased: self.view.lease.is_held(clock::coarse()),
            redis_up: self.simulated_outage().map(|_| false),
            ..Stats::default()
        };
        #[cfg(feature = "redis")]
        if let Some(remote) = &self.remote {
            (stats.retry_depth, stats.retry_age) = remote.retries();
            stats.redis_up = Some(remote.is_up());
        }
        let server = self.observer.server.lock();
        (stats.redis, stats.marks_span) = (server.stats, server.marks_span);
        stats
    }
}
