//! The cache as users hold it.

mod builder;
mod core;
mod delayed;
mod extensions;
pub(crate) mod heartbeat;
mod hold;
mod inherited;
mod intent;
mod publish;
mod races;
mod stats;
mod sweep;
mod unused;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

pub use builder::Builder;
pub(crate) use core::Core;
pub(crate) use delayed::{DelayedEvictions, MAX_TAGS, OPEN_TRANSACTION};
#[cfg(feature = "write-behind")]
pub(crate) use extensions::ShutdownHook;
pub(crate) use hold::Hold;
pub(crate) use intent::Intent;

use crate::Error;
use crate::settings::Settings;

static DEFAULT: OnceLock<Cache> = OnceLock::new();

/// A handle to a cache. Clones are cheap and share it; caches built separately share only Redis.
///
/// With no set-up, the attributes use a cache in this process. To share one between processes:
///
/// ```no_run
/// # #[cfg(feature = "redis")]
/// # async fn start() -> Result<(), cache_runtime::Error> {
/// use cache_runtime::Cache;
///
/// Cache::builder().namespace("shop").redis("redis://127.0.0.1").connect().await?.install()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Cache(pub(crate) Arc<Core>);

impl Cache {
    /// Starts to describe a cache.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A new cache in this process, with the default settings.
    pub fn memory() -> Self {
        Self::start(Core::new(Settings::default()))
    }

    /// A cache with which every call runs its body.
    pub fn disabled() -> Self {
        let core = Core::new(Settings {
            local_capacity: 0,
            ..Settings::default()
        });
        core.is_off.store(true, Relaxed);
        Self::start(core)
    }

    /// Makes this the cache of every function that is not given another.
    ///
    /// # Errors
    /// If another cache is installed, or a call has already used the implicit one: what was cached
    /// there would be out of reach of later evictions.
    pub fn install(&self) -> Result<(), Error> {
        let default = DEFAULT.get_or_init(|| self.clone());
        default
            .is(self)
            .then_some(())
            .ok_or(Error::AlreadyInstalled)
    }

    /// Finishes pending evictions, waiting for up to five seconds, and stops reading, so that other
    /// processes' writes do not wait for this one. Later calls run their bodies, and still evict.
    ///
    /// Before that, it shuts down its write-behind queues. Clusters whose `again_after` is more than
    /// five seconds off stay uncached for 30 s instead of being evicted again.
    ///
    /// # Errors
    /// If some evictions could not be delivered, or some queued writes flushed.
    pub async fn shutdown(&self) -> Result<(), Error> {
        let result = self.in_this_process().0.shutdown().await;
        publish::publish();
        result
    }

    /// The namespace under which this cache is shared through Redis. `None` if it is not shared.
    ///
    /// ```
    /// assert_eq!(cache_runtime::Cache::memory().namespace(), None);
    /// ```
    pub fn namespace(&self) -> Option<&str> {
        self.0.is_shared().then_some(&self.0.settings.namespace)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn process_default() -> &'static Self {
        DEFAULT.get_or_init(Self::memory)
    }

    fn start(core: Core) -> Self {
        let core = Arc::new(core);
        crate::fork::watch(Arc::<Core>::downgrade(&core));
        publish::watch(&core);
        if core.memory.capacity() > 0 {
            crate::worker::spawn(sweep::run(Arc::downgrade(&core)));
        }
        Self(core)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("namespace", &self.0.settings.namespace)
            .finish_non_exhaustive()
    }
}
