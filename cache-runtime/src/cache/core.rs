//! The parts of a cache, behind every handle to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::Error;
use crate::bloom::Filters;
use crate::clock::{self, Clock};
use crate::cluster::marked_by;
use crate::evict::{Change, DelayedEvictions, Receipt};
use crate::load::{EarlyEvictions, Entry, Flights, Suspects};
use crate::memory::Memory;
use crate::observe::Observer;
use crate::settings::Settings;
use crate::testing::Races;
use crate::validity::{LOCAL_WINDOW, Stamp, View};

const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);
const FIRST_POSITION: Duration = Duration::from_millis(100);
const BACKGROUND_RELOADS: usize = 64;

pub(crate) struct Core {
    pub settings: Settings,
    pub clock: Clock,
    pub view: Arc<View>,
    pub memory: Memory<Entry>,
    /// No entry in memory can be dropped for its age before this time.
    pub next_expiry: AtomicU64,
    pub flights: Flights,
    pub filters: Filters,
    pub loads: Option<Arc<Semaphore>>,
    pub reloads: Arc<Semaphore>,
    pub delayed: DelayedEvictions,
    pub observer: Arc<Observer>,
    pub early_evictions: EarlyEvictions,
    pub suspects: Suspects,
    /// When a test's simulated outage began, or 0.
    pub outage: AtomicU64,
    pub races: Races,
    /// Disabled or shut down.
    pub is_off: AtomicBool,
    #[cfg(feature = "redis")]
    pub remote: Option<crate::redis::Remote>,
}

impl Core {
    pub fn new(settings: Settings) -> Self {
        Self::with_view(View::authoritative(settings.max_marks), settings)
    }

    #[cfg(feature = "redis")]
    pub fn on_redis(settings: Settings, endpoint: crate::redis::Endpoint) -> Self {
        let mut core = Self::with_view(View::follower(settings.max_marks), settings);
        let (view, observer) = (core.view.clone(), core.observer.clone());
        core.remote = Some(crate::redis::Remote::start(
            endpoint,
            &core.settings,
            view,
            observer,
        ));
        core
    }

    fn with_view(view: View, settings: Settings) -> Self {
        Self {
            clock: Clock::default(),
            view: Arc::new(view),
            memory: Memory::new(settings.local_capacity),
            next_expiry: AtomicU64::new(u64::MAX),
            flights: Flights::default(),
            filters: Filters::default(),
            loads: settings
                .max_loads
                .map(|limit| Arc::new(Semaphore::new(limit))),
            reloads: Arc::new(Semaphore::new(BACKGROUND_RELOADS)),
            delayed: DelayedEvictions::default(),
            observer: Arc::new(Observer::new(&settings.namespace)),
            early_evictions: EarlyEvictions::default(),
            suspects: Suspects::default(),
            outage: AtomicU64::new(0),
            races: Races::default(),
            is_off: AtomicBool::new(false),
            #[cfg(feature = "redis")]
            remote: None,
            settings,
        }
    }

    pub fn is_shared(&self) -> bool {
        !self.view.is_authoritative()
    }

    /// For how long a test has been simulating one.
    pub fn simulated_outage(&self) -> Option<Duration> {
        let began = self.outage.load(Relaxed);
        (began != 0).then(|| Duration::from_nanos(self.clock.now().saturating_sub(began)))
    }

    /// The position at which a request begins. A process that has never read has none of its own, and
    /// asks Redis briefly, so that even its first request can store what it loads.
    pub async fn request_position(&self) -> Stamp {
        #[cfg(feature = "redis")]
        if let Some(remote) = self.remote.as_ref().filter(|_| !self.view.has_followed()) {
            remote.begin_reading();
            if remote.is_up()
                && let Ok(Some(head)) =
                    crate::worker::timeout(FIRST_POSITION, remote.check(None)).await
            {
                return head;
            }
        }
        self.view.head()
    }

    /// Puts an entry in memory.
    pub fn keep(&self, entry: Arc<Entry>) {
        let until = entry.header.keep_until();
        self.memory.insert(entry);
        self.next_expiry.fetch_min(until, Relaxed);
    }

    /// Starts a change. It goes through whether or not the receipt is awaited, and from now on this
    /// process serves nothing that it ends.
    pub fn submit(&self, change: Change<'_>) -> Receipt {
        if change.tags().is_empty() {
            return Receipt::done();
        }
        self.observer.evicted(change.tags());
        #[cfg(feature = "redis")]
        if let Some(remote) = &self.remote {
            return remote.submit(change);
        }
        let started = clock::precise();
        if let Change::EvictWithBackstop(tags, writer) = change {
            let until = self.clock.now() + clock::nanos(LOCAL_WINDOW);
            let backstop = &self.view.backstop;
            backstop.open(marked_by(tags), &writer.to_string(), until);
        }
        self.view.evict_here(change.tags());
        if self.simulated_outage().is_some() {
            self.observer.eviction_failed(change.tags());
            let error = Error::Unreachable("the test simulates an outage".into());
            return Receipt(Some(tokio::sync::watch::channel(Some(Err(error))).1));
        }
        self.observer.eviction_took(clock::precise() - started);
        Receipt::done()
    }

    pub async fn shutdown(&self) -> Result<(), Error> {
        let deadline = clock::after(SHUTDOWN_LIMIT);
        self.is_off.store(true, Relaxed);
        self.view.lease.end();
        self.delayed.finish(self, deadline).await;
        #[cfg(feature = "redis")]
        if let Some(remote) = &self.remote {
            return remote.shutdown(deadline).await;
        }
        Ok(())
    }
}
