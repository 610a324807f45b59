//! The parts of a cache, behind every handle to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::Error;
use crate::bloom::Filters;
use crate::clock::{self, Clock};
use crate::evict::{Change, Later, Receipt};
use crate::load::{Entry, Flights, Suspects};
use crate::memory::Memory;
use crate::observe::Observer;
use crate::settings::Settings;
use crate::validity::View;

const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);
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
    pub later: Later,
    pub observer: Arc<Observer>,
    pub suspects: Suspects,
    /// When a test's simulated outage began, or 0.
    pub outage: AtomicU64,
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
            later: Later::default(),
            observer: Arc::new(Observer::new(&settings.namespace)),
            suspects: Suspects::default(),
            outage: AtomicU64::new(0),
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
        self.later.finish(self, deadline).await;
        #[cfg(feature = "redis")]
        if let Some(remote) = &self.remote {
            return remote.shutdown(deadline).await;
        }
        Ok(())
    }
}
