//! The metrics: their names, their help texts, and the labels that a function has in them.

use std::time::Duration;

use metrics::{Key, Label, Level, Metadata, Unit, with_recorder};

use super::{Event, Stats, Total};

static METADATA: Metadata<'_> = Metadata::new("cache_runtime", Level::INFO, None);

/// A name and its help text.
#[derive(Clone, Copy)]
pub(crate) struct Metric(&'static str, &'static str);

impl Metric {
    pub fn key(self, labels: impl IntoIterator<Item = Label>) -> Key {
        Key::from_parts(self.0, Vec::from_iter(labels))
    }
}

// Handles are never kept: one made before the recorder is installed would do nothing for ever.
pub(crate) fn record(key: &Key, took: Duration) {
    with_recorder(|recorder| recorder.register_histogram(key, &METADATA)).record(took);
}

pub(crate) fn increment(key: &Key, by: u64) {
    with_recorder(|recorder| recorder.register_counter(key, &METADATA)).increment(by);
}

pub(crate) fn set(key: &Key, value: f64) {
    with_recorder(|recorder| recorder.register_gauge(key, &METADATA)).set(value);
}

pub(crate) fn describe() {
    let counters = (EVENTS.iter().map(|row| row.1))
        .chain(TOTALS.iter().map(|row| row.1))
        .chain([EVICTIONS, FAILED_EVICTIONS, READER_WAIT]);
    for Metric(name, help) in counters {
        metrics::describe_counter!(name, help);
    }
    let gauges = GAUGES.iter().map(|row| row.0);
    for Metric(name, help) in gauges.chain([WORKER_ACTIVE, WORKER_LAG]) {
        metrics::describe_gauge!(name, help);
    }
    for Metric(name, help) in [LOAD_DURATION, EVICTION_DURATION] {
        metrics::describe_histogram!(name, Unit::Seconds, help);
    }
}

pub(crate) const LOAD_DURATION: Metric =
    Metric("cache_load_duration_seconds", "How long bodies took.");
pub(crate) const EVICTION_DURATION: Metric = Metric(
    "cache_eviction_duration_seconds",
    "How long a batch of evictions took to reach every reader.",
);
pub(crate) const EVICTIONS: Metric = Metric("cache_evictions_total", "Targets evicted.");
pub(crate) const FAILED_EVICTIONS: Metric = Metric(
    "cache_failed_evictions_total",
    "Targets whose eviction did not reach Redis at the first try.",
);
pub(crate) const READER_WAIT: Metric = Metric(
    "cache_reader_wait_milliseconds_total",
    "How long evictions waited, by the host of the reader that answered last.",
);
pub(crate) const WORKER_ACTIVE: Metric = Metric(
    "cache_worker_active",
    "1 while a relay, follower or queue does its job in this process.",
);
pub(crate) const WORKER_LAG: Metric = Metric(
    "cache_worker_lag_seconds",
    "The time since it was last up to date.",
);
const HITS: Metric = Metric(
    "cache_hits_total",
    "Calls answered without a load of their own.",
);

/// With the value of the label `tier`, where there is one.
#[rustfmt::skip]
pub(crate) const EVENTS: [(Event, Metric, Option<&str>); 12] = [
    (Event::MemoryHit, HITS, Some("memory")),
    (Event::RedisHit, HITS, Some("redis")),
    (Event::SharedLoad, HITS, Some("shared_load")),
    (Event::Miss, Metric("cache_misses_total", "Calls that had to run their body."), None),
    (Event::Load, Metric("cache_loads_total", "Bodies run, for misses and reloads."), None),
    (Event::LoadError, Metric("cache_load_errors_total", "Bodies that returned an uncached error."), None),
    (Event::ExpiredServed, Metric("cache_expired_served_total", "Expired values served."), None),
    (Event::Refused, Metric("cache_refused_total", "Calls refused because of overload."), None),
    (Event::Corrupt, Metric("cache_corrupt_entries_total", "Entries that could not be read."), None),
    (Event::LockBusy, Metric("cache_lock_failures_total", "Times another process was loading the key."), None),
    (Event::Sampled, Metric("cache_samples_total", "Hits compared with the body's result."), None),
    (Event::Stale, Metric("cache_stale_samples_total", "Samples that differed, with no eviction to explain it."), None),
];

#[rustfmt::skip]
pub(crate) const TOTALS: [(Total, Metric); 3] = [
    (Total::KeysDeleted, Metric("cache_keys_deleted_total", "Keys deleted from Redis.")),
    (Total::Scans, Metric("cache_scans_total", "Scans of Redis's keys.")),
    (Total::ScanSteps, Metric("cache_scan_steps_total", "Cursor steps of those scans.")),
];

/// How to read a gauge, and how to combine those of caches that have one name.
type Gauge = (Metric, fn(&Stats) -> Option<f64>, fn(f64, f64) -> f64);

const SUM: fn(f64, f64) -> f64 = |a, b| a + b;

#[rustfmt::skip]
pub(crate) const GAUGES: [Gauge; 12] = [
    (Metric("cache_memory_entries", "Entries in this process."), |s| Some(s.entries as f64), SUM),
    (Metric("cache_memory_bytes", "The bytes that they take."), |s| Some(s.bytes as f64), SUM),
    (Metric("cache_waiters", "Calls waiting for another's load."), |s| Some(s.waiters as f64), SUM),
    (Metric("cache_lease_held", "1 while hits need not ask Redis."), |s| Some(s.leased.into()), f64::max),
    (Metric("cache_retry_backlog", "Evicted targets waiting for Redis."), |s| Some(s.retry_depth as f64), SUM),
    (Metric("cache_retry_oldest_age_seconds", "How long the oldest has waited."), |s| Some(s.retry_age.as_secs_f64()), f64::max),
    (Metric("cache_redis_up", "0 while calls run uncached because Redis is away."), |s| s.redis_up.map(f64::from), f64::min),
    (Metric("cache_redis_memory_bytes", "Memory in use on all primaries."), |s| Some(s.redis?.memory as f64), f64::max),
    (Metric("cache_redis_max_memory_bytes", "Their limit, or 0 if there is none."), |s| Some(s.redis?.max_memory as f64), f64::max),
    (Metric("cache_redis_keys", "Keys on all primaries, of any program."), |s| Some(s.redis?.keys as f64), f64::max),
    (Metric("cache_redis_dropped_keys", "Keys that Redis has dropped for lack of memory since it started."), |s| Some(s.redis?.dropped_keys as f64), f64::max),
    (Metric("cache_marks_span_seconds", "How far back evictions are remembered; older entries in Redis are misses."), |s| Some(s.marks_span?.as_secs_f64()), f64::min),
];
