//! Where the rest of the cache reports what happens.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use metrics::{Key, Label};
use parking_lot::Mutex;

use super::hits::Hits;
use super::hot_clusters::{Counted, HotClusters};
use super::names;
use super::server::Server;
use super::workers::Workers;
use crate::clock::{self, Instant};
use crate::cluster::TagSet;
use crate::declared::{Function, called_functions};
use crate::read_mostly::ReadMostly;

/// Kinds can be named at run time, by a `Tag`. Those past this many are counted together.
const MAX_KINDS: usize = 1024;
/// For how long a slow load counts as recent.
const SLOWEST_MEMORY: Duration = Duration::from_secs(60);

/// Hosts come and go with every deploy. Those past this many are counted together.
const MAX_HOSTS: usize = 256;

/// Something that happened to one call.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    /// This and the next must stay the first, since they index the threads' own counts.
    MemoryHit,
    RedisHit,
    SharedLoad,
    Miss,
    ExpiredServed,
    LoadError,
    Refused,
    Corrupt,
    LockBusy,
    Sampled,
    Stale,
    /// A load that took over half its result's TTL.
    SlowLoad,
    /// This must stay the last, since it gives the number of events.
    Load,
}

const EVENTS: usize = Event::Load as usize + 1;

/// Something that is counted for the whole cache.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Total {
    KeysDeleted,
    Scans,
    ScanSteps,
}

/// How often each event has happened to one function.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts([u64; EVENTS]);

impl Counts {
    pub fn of(&self, event: Event) -> u64 {
        self.0[event as usize]
    }

    /// Calls that were answered without a load of their own.
    pub fn hits(&self) -> u64 {
        self.of(Event::MemoryHit) + self.of(Event::RedisHit) + self.of(Event::SharedLoad)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evictions {
    pub all: u64,
    pub failed: u64,
}

/// The evictions that a host's readers were the last to answer, and how long those waited in all.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ReaderWait {
    pub evictions: u64,
    pub time: Duration,
}

struct Tally {
    events: [AtomicU64; EVENTS],
    load_nanos: AtomicU64,
    load_duration: Arc<Key>,
    /// The longest recent load, and when it ended.
    slowest: Mutex<Option<(Duration, Instant)>>,
}

pub(crate) struct Observer {
    /// From memory and from Redis, in the order of their events.
    hits: [Hits; 2],
    pub hot_clusters: HotClusters,
    /// By the function's number.
    tallies: ReadMostly<HashMap<usize, Tally>>,
    pub(crate) kinds: Mutex<BTreeMap<Arc<str>, Evictions>>,
    /// How long evictions have waited for the readers of each host.
    pub(crate) reader_waits: Mutex<BTreeMap<Arc<str>, ReaderWait>>,
    pub workers: Workers,
    totals: [AtomicU64; Total::ScanSteps as usize + 1],
    pub(crate) server: Mutex<Server>,
    /// Names the cache in its metrics.
    pub label: Label,
    eviction_duration: Key,
}

impl Observer {
    pub fn new(namespace: &str) -> Self {
        let name = Some(namespace).filter(|name| !name.is_empty());
        let label = Label::new("cache", Arc::<str>::from(name.unwrap_or("memory")));
        Self {
            hits: Default::default(),
            hot_clusters: HotClusters::default(),
            tallies: ReadMostly::default(),
            kinds: Mutex::default(),
            reader_waits: Mutex::default(),
            workers: Workers::default(),
            totals: Default::default(),
            server: Mutex::default(),
            eviction_duration: names::EVICTION_DURATION.key([label.clone()]),
            label,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn count(&self, function: &'static Function, event: Event) {
        if !(self.hits.get(event as usize)).is_some_and(|hits| hits.add(function)) {
            self.count_shared(function, event);
        }
    }

    #[cold]
    fn count_shared(&self, function: &'static Function, event: Event) {
        if let Some(hits) = self.hits.get(event as usize) {
            hits.open_row();
        }
        self.with_tally(function, |tally| {
            tally.events[event as usize].fetch_add(1, Relaxed);
        });
    }

    fn with_tally(&self, function: &'static Function, change: impl FnOnce(&Tally)) {
        let new = || Tally {
            events: Default::default(),
            load_nanos: 0.into(),
            slowest: Mutex::default(),
            load_duration: names::LOAD_DURATION.key(self.labels(function)).into(),
        };
        let number = function.number();
        if let Some(tally) = self.tallies.read().get(&number) {
            return change(tally);
        }
        change(self.tallies.write().entry(number).or_insert_with(new));
    }

    pub(crate) fn labels(&self, function: &'static Function) -> [Label; 3] {
        let labels = function.labels();
        [
            self.label.clone(),
            Label::new("function", labels.path.as_str()),
            Label::new("kind", labels.kinds.as_str()),
        ]
    }

    pub fn loaded(&self, function: &'static Function, took: Duration) {
        let mut histogram = None;
        self.with_tally(function, |tally| {
            tally.events[Event::Load as usize].fetch_add(1, Relaxed);
            tally.load_nanos.fetch_add(took.as_nanos() as u64, Relaxed);
            let (mut slowest, now) = (tally.slowest.lock(), clock::coarse());
            if slowest.is_none_or(|(longest, at)| took > longest || now - at > SLOWEST_MEMORY) {
                *slowest = Some((took, now));
            }
            histogram = Some(tally.load_duration.clone());
        });
        // The recorder is the application's code, so it is called under no lock.
        histogram.inspect(|histogram| names::record(histogram, took));
    }

    /// How long the function's slowest recent load took, if one has ended.
    pub fn slowest_load(&self, function: &'static Function) -> Option<Duration> {
        let (number, tallies) = (function.number(), self.tallies.read());
        tallies.get(&number)?.slowest.lock().map(|(took, _)| took)
    }

    pub fn evicted(&self, tags: &TagSet) {
        self.for_each_kind(tags, |evictions| evictions.all += 1);
        self.hot_clusters.count(Counted::Eviction, tags);
    }

    pub fn eviction_failed(&self, tags: &TagSet) {
        self.for_each_kind(tags, |evictions| evictions.failed += 1);
    }

    /// From the request until no process could serve the old values.
    pub fn eviction_took(&self, took: Duration) {
        names::record(&self.eviction_duration, took);
    }

    /// A reader on `host` was the last to answer an eviction, which had waited this long.
    pub fn waited_for(&self, host: &str, waited: Duration) {
        let mut hosts = self.reader_waits.lock();
        let has_room = hosts.len() < MAX_HOSTS || hosts.contains_key(host);
        let host = if has_room { host } else { "?" };
        let total = hosts.entry(host.into()).or_default();
        total.evictions += 1;
        total.time += waited;
    }

    pub fn memory_hits(&self) -> u64 {
        let functions = self.functions().into_iter();
        functions
            .map(|(_, counts)| counts.of(Event::MemoryHit))
            .sum()
    }

    fn for_each_kind(&self, tags: &TagSet, count: impl Fn(&mut Evictions)) {
        let mut kinds = self.kinds.lock();
        for kind in tags.iter().map(|tag| tag.kind_name()) {
            let is_full = kinds.len() >= MAX_KINDS;
            match kinds.get_mut(kind) {
                Some(evictions) => count(evictions),
                None => {
                    let kind = if is_full { "?" } else { kind };
                    count(kinds.entry(kind.into()).or_default());
                }
            }
        }
    }

    pub fn keys_deleted(&self, count: usize) {
        self.add(Total::KeysDeleted, count);
    }

    pub fn add(&self, total: Total, count: usize) {
        self.totals[total as usize].fetch_add(count as u64, Relaxed);
    }

    pub(crate) fn total(&self, total: Total) -> u64 {
        self.totals[total as usize].load(Relaxed)
    }

    pub(crate) fn load_time(&self) -> Duration {
        let tallies = self.tallies.read();
        let time = |tally: &Tally| Duration::from_nanos(tally.load_nanos.load(Relaxed));
        tallies.values().map(time).sum()
    }

    /// The counts of each function that has used this cache.
    pub fn functions(&self) -> Vec<(&'static Function, Counts)> {
        let functions = called_functions();
        let [memory, redis] = (self.hits.each_ref()).map(|hits| hits.totals(functions.len()));
        let tallies = self.tallies.read();
        let all = functions.into_iter().zip(memory).zip(redis).enumerate();
        all.filter_map(|(number, ((function, memory), redis))| {
            let mut counts = match tallies.get(&number) {
                Some(tally) => Counts(tally.events.each_ref().map(|count| count.load(Relaxed))),
                None if memory + redis > 0 => Counts::default(),
                None => return None,
            };
            counts.0[Event::MemoryHit as usize] += memory;
            counts.0[Event::RedisHit as usize] += redis;
            Some((function, counts))
        })
        .collect()
    }
}
