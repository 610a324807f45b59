//! The parts of a cache, behind every handle to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::delayed::DelayedEvictions;
use super::extensions::Extensions;
use super::races::Races;
use crate::backend::{Change, Coordinator, InProcess, Receipt, Store};
use crate::clock::{self, AtomicTime, CacheTime, Clock, OfCache};
use crate::entry::Entry;
use crate::fork::{self, PerProcess};
use crate::memory::Memory;
use crate::observe::Observer;
use crate::settings::Settings;
use crate::singleflight::{Permits, Singleflight};
use crate::validity::View;
use crate::{Cache, Error};

const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);
const BACKGROUND_RELOADS: usize = 64;
const OUTLIVING_LOADS: usize = 1024;

/// The alignment keeps the count of its handles, which each miss changes, off the cache lines that hits read.
#[repr(align(128))]
pub(crate) struct Core {
    pub settings: Settings,
    pub clock: Arc<Clock>,
    pub view: Arc<View>,
    pub memory: Memory<Entry>,
    /// No entry in memory can be dropped for its age before this time.
    pub next_expiry: AtomicTime<OfCache>,
    pub coordinator: Arc<dyn Coordinator>,
    pub store: Option<Arc<dyn Store>>,
    /// What is behind `coordinator` and `store`, for the features that keep keys of their own.
    #[cfg(feature = "redis")]
    pub redis: Option<crate::redis::Redis>,
    pub singleflight: Singleflight,
    /// The permits of `max_loads`.
    pub permits: Option<Permits>,
    /// The permits of background reloads.
    pub reloads: Arc<Semaphore>,
    /// The permits of loads that may outlive their callers.
    pub outliving: Arc<Semaphore>,
    pub delayed: DelayedEvictions,
    pub observer: Arc<Observer>,
    pub extensions: Extensions,
    pub races: Races,
    /// Whether the cache is disabled or has been shut down.
    pub is_off: AtomicBool,
    /// The `fork::generation` of the process that built it.
    pub generation: u32,
    /// What a child of that process uses in its place.
    pub replacement: PerProcess<Cache>,
}

impl Core {
    /// A cache in this process.
    pub fn new(settings: Settings) -> Self {
        let view = Arc::new(View::authoritative(settings.max_marks));
        let clock = Arc::new(match settings.is_for_test {
            true => Clock::for_test(),
            false => Clock::default(),
        });
        let observer = Arc::new(Observer::new(&settings.namespace));
        let coordinator = InProcess::new(view.clone(), clock.clone(), observer.clone());
        Self {
            singleflight: Singleflight::new(&clock),
            clock,
            view,
            memory: Memory::new(settings.local_capacity),
            next_expiry: AtomicTime::new(CacheTime::NEVER),
            coordinator: Arc::new(coordinator),
            store: None,
            #[cfg(feature = "redis")]
            redis: None,
            permits: settings.max_loads.map(Permits::new),
            reloads: Arc::new(Semaphore::new(BACKGROUND_RELOADS)),
            outliving: Arc::new(Semaphore::new(OUTLIVING_LOADS)),
            delayed: DelayedEvictions::default(),
            observer,
            extensions: Extensions::default(),
            races: Races::default(),
            is_off: AtomicBool::new(false),
            generation: fork::generation(),
            replacement: PerProcess::new(),
            settings,
        }
    }

    #[cfg(feature = "redis")]
    pub fn on_redis(settings: Settings, endpoint: crate::redis::connection::Endpoint) -> Self {
        let core = Self::new(settings);
        let view = Arc::new(View::follower(core.settings.max_marks));
        let observer = core.observer.clone();
        let redis = crate::redis::Redis::start(endpoint, &core.settings, view.clone(), observer);
        Self {
            view,
            coordinator: redis.coordinator.clone(),
            store: Some(redis.store.clone()),
            redis: Some(redis),
            ..core
        }
    }

    pub fn is_shared(&self) -> bool {
        self.store.is_some()
    }

    /// Puts an entry in memory.
    pub fn keep(&self, entry: Entry) {
        let until = entry.header.keep_until();
        self.memory.insert(entry);
        self.next_expiry.lower_to(until);
    }

    /// Counts a change, and hands it to the coordinator.
    pub fn submit(&self, change: Change<'_>) -> Receipt {
        if change.tags().is_empty() {
            return Receipt::done();
        }
        self.observer.evicted(change.tags());
        self.coordinator.submit(change)
    }

    pub async fn shutdown(&self) -> Result<(), Error> {
        let hooks = self.extensions.run_hooks().await;
        let deadline = clock::after(SHUTDOWN_LIMIT);
        self.is_off.store(true, Relaxed);
        self.view.lease.end();
        self.delayed.finish(self, deadline).await;
        self.coordinator.shutdown(deadline).await.and(hooks)
    }
}
