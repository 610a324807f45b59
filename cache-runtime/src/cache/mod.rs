//! The cache as users hold it.

mod builder;
mod core;
mod sweep;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

pub use builder::Builder;
pub(crate) use core::Core;

use crate::context::Context;
use crate::evict::Commit;
use crate::evict::transaction::Request;
use crate::settings::Settings;
use crate::{Error, Target, Targets, evict};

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

    /// The cache that an attribute would use here: the scope's, or else the process default.
    pub fn current() -> Self {
        Context::cache(None)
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

    /// Runs a future with this cache in place of the default. Tasks inherit it only through
    /// [`spawn`](crate::spawn).
    ///
    /// ```
    /// # use cache_runtime::{Cache, cacheable};
    /// #[cacheable(cluster = none, ttl = "1m")]
    /// async fn roll() -> u128 {
    ///     fastrand::u128(..)
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let (one, other) = (Cache::memory(), Cache::memory());
    /// assert_eq!(one.scope(roll()).await, one.scope(roll()).await);
    /// assert_ne!(one.scope(roll()).await, other.scope(roll()).await);
    /// # }
    /// ```
    pub fn scope<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let cache = Some(self.clone());
        async move {
            Context {
                cache,
                ..Context::current()
            }
            .enter(future)
            .await
        }
    }

    /// Evicts by hand. Once it has returned `Ok`, no later call in any process sees an older value.
    /// Call it after the commit.
    ///
    /// ```
    /// # use cache_runtime::{Cache, Cluster};
    /// #[derive(Cluster)]
    /// struct Project(u64);
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
    /// Cache::current().evict([Project(1), Project(2)]).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If Redis cannot be reached. The eviction is then retried in the background, and this process
    /// serves nothing of those clusters until it is through.
    pub fn evict<T: Target>(&self, targets: T) -> impl Future<Output = Result<(), Error>> + use<T> {
        evict::by_hand(self.clone(), Targets::of(&targets), Commit::Unseen)
    }

    /// Runs one request, job or message with this cache, and keeps the promise for it whatever holds
    /// its transactions. For axum and tonic, `cache-tower` has a layer that does this.
    ///
    /// After a write whose commit the cache cannot see, the rest of the request neither reads nor
    /// fills the write's clusters. They are evicted again before this returns.
    ///
    /// ```
    /// use cache_runtime::{Cache, Cluster, evicts};
    /// # struct Transaction;
    /// # impl Transaction { async fn commit(self) {} }
    ///
    /// #[derive(Cluster)]
    /// struct Project(u64);
    ///
    /// struct UnitOfWork(Transaction);
    ///
    /// impl UnitOfWork {
    ///     #[evicts(Project(id))]
    ///     async fn rename(&mut self, id: u64, name: &str) {}
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # let mut work = UnitOfWork(Transaction);
    /// Cache::current().request(async {
    ///     work.rename(42, "Apollo").await;
    ///     work.0.commit().await;
    /// })
    /// .await;
    /// # }
    /// ```
    pub fn request<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let cache = self.clone();
        async move {
            let request = Request::begin(cache).await;
            let output = request.enclose(future).await;
            request.end().await;
            output
        }
    }

    /// Finishes pending evictions, waiting for up to five seconds, and stops reading, so that other
    /// processes' writes do not wait for this one. Later calls run their bodies, and still evict.
    ///
    /// Before that, it [shuts down](crate::write_behind::Queue::shutdown) its write-behind queues.
    ///
    /// # Errors
    /// If some evictions could not be delivered, or some queued writes flushed.
    pub async fn shutdown(&self) -> Result<(), Error> {
        let drained = crate::write_behind::shut_down(self).await;
        let result = self.0.shutdown().await.and(drained);
        crate::observe::publish();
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
        crate::observe::watch(&core);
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
