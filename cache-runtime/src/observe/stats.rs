//! The snapshot of a cache's counts and state.

use std::time::Duration;

use super::{RedisStats, Worker};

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
    /// The relays, followers and write-behind queues that have been started on this cache.
    pub workers: Vec<Worker>,
}
