//! Hands the counts of all caches to the `metrics` recorder, once a second.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use metrics::{Key, Label};
use parking_lot::Mutex;

use super::Core;
use crate::declared::Function;
use crate::fork::PerProcess;
use crate::observe::{Adviser, Counts, Evictions, Observer, Stats, WorkerState, names};
use crate::worker;

const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Caches {
    /// Apart from `watched`, so that building a cache never waits for a recorder.
    new: Mutex<Vec<Watched>>,
    watched: Mutex<Vec<Watched>>,
}

/// A cache, and what of its counts has been published. Counters get increments, not totals, so
/// those of caches with one name add up.
struct Watched {
    core: Weak<Core>,
    /// Outlives the cache, so that its last second is published too.
    observer: Arc<Observer>,
    functions: HashMap<usize, Counts>,
    kinds: HashMap<Arc<str>, Evictions>,
    reader_waits: HashMap<Arc<str>, u64>,
    totals: [u64; names::TOTALS.len()],
    adviser: Adviser,
}

pub(crate) fn watch(core: &Arc<Core>) {
    caches().new.lock().push(Watched {
        core: Arc::downgrade(core),
        observer: core.observer.clone(),
        functions: HashMap::new(),
        kinds: HashMap::new(),
        reader_waits: HashMap::new(),
        totals: Default::default(),
        adviser: Adviser::default(),
    });
}

/// The first use in a process starts its publishing.
fn caches() -> &'static Caches {
    static CACHES: PerProcess<Caches> = PerProcess::new();
    CACHES.get_or_init(|| {
        worker::spawn(async {
            loop {
                tokio::time::sleep(PERIOD).await;
                publish();
            }
        });
        Caches::default()
    })
}

pub(crate) fn publish() {
    let mut watched = caches().watched.lock();
    watched.append(&mut caches().new.lock());
    names::describe();
    #[allow(clippy::mutable_key_type, reason = "a key's hash never changes")]
    let mut gauges = HashMap::<Key, f64>::new();
    let mut ended = Vec::new();
    watched.retain_mut(|cache| {
        let is_last_time = Arc::strong_count(&cache.observer) == 1;
        let functions = cache.observer.functions();
        cache.publish_counters(&functions);
        let core = cache.core.upgrade();
        let stats = core.as_ref().map_or_else(Stats::default, |core| {
            cache.adviser.review(&functions, core.clock.now());
            core.state()
        });
        for (metric, read, combine) in names::GAUGES {
            let Some(value) = read(&stats) else { continue };
            let key = metric.key([cache.observer.label.clone()]);
            if core.is_some() {
                let all = gauges.entry(key);
                all.and_modify(|all| *all = combine(*all, value))
                    .or_insert(value);
            } else {
                ended.push(key);
            }
        }
        cache.publish_workers();
        !is_last_time
    });
    for key in ended {
        gauges.entry(key).or_insert(0.0);
    }
    for (key, value) in gauges {
        names::set(&key, value);
    }
}

impl Watched {
    fn publish_workers(&self) {
        for worker in self.observer.workers.list() {
            let labels = [
                self.observer.label.clone(),
                Label::new("role", worker.role),
                Label::new("name", worker.name),
            ];
            let is_active = worker.state == WorkerState::Working;
            names::set(&names::WORKER_ACTIVE.key(labels.clone()), is_active.into());
            names::set(&names::WORKER_LAG.key(labels), worker.lag.as_secs_f64());
        }
    }

    /// Increments of 0 are sent too: an alert sees a first event only if the series began before it.
    fn publish_counters(&mut self, functions: &[(&'static Function, Counts)]) {
        let observer = &self.observer;
        for &(function, now) in functions {
            let before = self.functions.insert(function.number(), now);
            let before = before.unwrap_or_default();
            for (event, metric, tier) in names::EVENTS {
                let tier = tier.map(|tier| Label::new("tier", tier));
                let key = metric.key(observer.labels(function).into_iter().chain(tier));
                names::increment(&key, now.of(event).saturating_sub(before.of(event)));
            }
        }
        let kinds = observer.kinds.lock().clone();
        for (kind, now) in kinds {
            let labels = [observer.label.clone(), Label::new("kind", kind.clone())];
            let before = self.kinds.insert(kind, now).unwrap_or_default();
            names::increment(&names::EVICTIONS.key(labels.clone()), now.all - before.all);
            let failed = now.failed - before.failed;
            names::increment(&names::FAILED_EVICTIONS.key(labels), failed);
        }
        let reader_waits = observer.reader_waits.lock().clone();
        for (host, waited) in reader_waits {
            let labels = [observer.label.clone(), Label::new("host", host.clone())];
            let now = waited.time.as_millis() as u64;
            let before = self.reader_waits.insert(host, now).unwrap_or_default();
            names::increment(&names::READER_WAIT.key(labels), now - before);
        }
        for ((total, metric), before) in names::TOTALS.into_iter().zip(&mut self.totals) {
            let now = observer.total(total);
            let more = now - std::mem::replace(before, now);
            names::increment(&metric.key([observer.label.clone()]), more);
        }
    }
}
