//! Where the rest of the cache reports what happens.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::hits::{self, Hits};
use crate::cluster::TagSet;
use crate::load::Function;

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
    Load,
}

const EVENTS: usize = Event::Load as usize + 1;

/// How often each event has happened to one function.
pub(super) type Counts = [u64; EVENTS];

#[derive(Default)]
pub(crate) struct Observer {
    hits: Hits,
    /// By the function's number.
    events: papaya::HashMap<usize, [AtomicU64; EVENTS]>,
    pub(super) evictions: AtomicU64,
    pub(super) failed_evictions: AtomicU64,
    pub(super) keys_deleted: AtomicU64,
}

impl Observer {
    #[inline(always)]
    pub fn count(&self, function: &'static Function, event: Event) {
        if !(matches!(event, Event::MemoryHit) && self.hits.add(function)) {
            self.count_shared(function, event);
        }
    }

    #[cold]
    fn count_shared(&self, function: &'static Function, event: Event) {
        if matches!(event, Event::MemoryHit) {
            self.hits.open_lane();
        }
        let events = self.events.pin();
        events.get_or_insert_with(function.number(), Default::default)[event as usize]
            .fetch_add(1, Relaxed);
    }

    pub fn loaded(&self, function: &'static Function, _took: Duration) {
        self.count(function, Event::Load);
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

    /// The counts of each function that has used this cache.
    pub(super) fn functions(&self) -> Vec<(&'static Function, Counts)> {
        let functions = hits::functions();
        let hits = self.hits.totals(functions.len());
        let events = self.events.pin();
        let all = functions.into_iter().zip(hits).enumerate();
        all.filter_map(|(number, (function, hits))| {
            let mut counts = match events.get(&number) {
                Some(events) => events.each_ref().map(|count| count.load(Relaxed)),
                None if hits > 0 => Counts::default(),
                None => return None,
            };
            counts[Event::MemoryHit as usize] += hits;
            Some((function, counts))
        })
        .collect()
    }
}
