//! The parts of a cache, behind every handle to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::Error;
use crate::clock::{self, Clock};
use crate::evict::{Change, Later, Receipt};
use crate::load::{Entry, Flights};
use crate::memory::Memory;
use crate::observe::Observer;
use crate::validity::View;

const SHUTDOWN_LIMIT: Duration = Duration::from_secs(5);
const BACKGROUND_RELOADS: usize = 64;

/// What the builder's methods of the same names set.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub namespace: String,
    pub local_capacity: usize,
    pub max_value_size: usize,
    pub max_marks: usize,
    pub max_loads: Option<usize>,
    pub timeout: Duration,
    pub build_id: String,
    pub wait_for_readers: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: String::new(),
            local_capacity: 64 << 20,
            max_value_size: 16 << 20,
            max_marks: 250_000,
            max_loads: None,
            timeout: Duration::from_millis(500),
            build_id: String::new(),
            wait_for_readers: true,
        }
    }
}

pub(crate) struct Core {
    pub settings: Settings,
    pub clock: Clock,
    pub view: Arc<View>,
    pub memory: Memory<Entry>,
    /// No entry in memory can be dropped for its age before this time.
    pub next_expiry: AtomicU64,
    pub flights: Flights,
    pub loads: Option<Arc<Semaphore>>,
    pub reloads: Arc<Semaphore>,
    pub later: Later,
    pub observer: Arc<Observer>,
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
            loads: settings
                .max_loads
                .map(|limit| Arc::new(Semaphore::new(limit))),
            reloads: Arc::new(Semaphore::new(BACKGROUND_RELOADS)),
            later: Later::default(),
            observer: Arc::default(),
            is_off: AtomicBool::new(false),
            #[cfg(feature = "redis")]
            remote: None,
            settings,
        }
    }

    pub fn is_shared(&self) -> bool {
        !self.view.is_authoritative()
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
        self.view.evict_here(change.tags());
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
