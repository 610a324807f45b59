//! Takes the snapshot of a cache's counts and state.

use super::{Cache, Core};
use crate::observe::{Event, Total};
use crate::{Stats, clock};

impl Cache {
    /// A snapshot of this cache's counts and state.
    ///
    /// ```
    /// assert_eq!(cache_runtime::Cache::memory().stats().misses, 0);
    /// ```
    pub fn stats(&self) -> Stats {
        let core = &self.in_this_process().0;
        let observer = &core.observer;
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
            ..core.state()
        }
    }
}

impl Core {
    /// The part of the snapshot that is not counts.
    pub(crate) fn state(&self) -> Stats {
        let mut stats = Stats {
            entries: self.memory.len(),
            bytes: self.memory.bytes(),
            waiters: self.singleflight.waiters(),
            leased: self.view.lease.is_held(clock::coarse()),
            workers: self.observer.workers.list(),
            ..Stats::default()
        };
        self.coordinator.describe(&mut stats);
        let server = self.observer.server.lock();
        (stats.redis, stats.marks_span) = (server.stats, server.marks_span);
        stats
    }
}
