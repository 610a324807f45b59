//! What an extension needs to build a cache of its own on [`Cache::get_or_load`](crate::Cache::get_or_load),
//! or to run a task that operators can see.

use std::fmt;
use std::sync::Arc;

use crate::Targets;
pub use crate::cache::heartbeat::Heartbeat;
use crate::context::Context;
// For cache-postgres, which logs in and encrypts as the cache does.
#[cfg(feature = "redis")]
#[doc(hidden)]
pub use crate::credentials::CredentialsCallback;
#[doc(hidden)]
pub use crate::tls::{Socket, Tls, Verify};

/// Keeps the result of the running cached body, and of those around it, for its own caller: it is neither
/// stored nor given to callers that wait for it. Outside a cached body this does nothing.
///
/// ```
/// #[cache_runtime::cacheable(cluster = none, ttl = "1m")]
/// async fn ticket() -> u128 {
///     cache_runtime::extension::keep_private();
///     fastrand::u128(..)
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// assert_ne!(ticket().await, ticket().await);
/// # }
/// ```
pub fn keep_private() {
    if let Some(dependencies) = Context::current().dependencies {
        dependencies.sources().is_private = true;
    }
}

/// Gathers what a part of a cached body depends on, apart from the entry that the body is loading.
///
/// The entry gets these dependencies only through [`pass_on`](Self::pass_on). Outside a cached body, nothing is
/// gathered.
///
/// ```
/// use cache_runtime::extension::DependencyRecorder;
/// use cache_runtime::{Cluster, Targets, cacheable, depends_on};
///
/// #[derive(Cluster)]
/// struct User(u64);
///
/// #[cacheable(cluster = none, ttl = "1m")]
/// async fn is_personal() -> bool {
///     let recorder = DependencyRecorder::new();
///     recorder.record(async { depends_on(User(7)) }).await;
///     recorder.pass_on();
///     recorder.clusters() == Targets::of(&User(7))
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// assert!(is_personal().await);
/// # }
/// ```
pub struct DependencyRecorder(Context);

impl DependencyRecorder {
    /// Begins with no clusters, at the position in the history of evictions where the current body began.
    #[allow(
        clippy::new_without_default,
        reason = "it depends on where it is called"
    )]
    pub fn new() -> Self {
        let mut context = Context::current();
        context.dependencies = context.dependencies.map(|outer| Arc::new(outer.branch()));
        Self(context)
    }

    /// Runs `future` as if at the call of [`new`](Self::new), even after that body has returned, and gathers what
    /// its cached calls and [`depends_on`](crate::depends_on) name.
    pub fn record<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        self.0.clone().enter(future)
    }

    /// The tags gathered so far. They include the tags of single entries, whose kind is `@`.
    pub fn clusters(&self) -> Targets {
        let mut clusters = Targets::new();
        if let Some(dependencies) = &self.0.dependencies {
            clusters.tags.extend(&dependencies.sources().tags);
        }
        clusters
    }

    /// Makes the entry now being loaded depend on all that was gathered. That entry then expires no later than
    /// what was read, and is not stored if any of its clusters was evicted since the position of `new`.
    pub fn pass_on(&self) {
        if let Some((outer, own)) = Context::current()
            .dependencies
            .zip(self.0.dependencies.as_ref())
            && !Arc::ptr_eq(&outer, own)
        {
            outer.add_uncached(own);
            let reads_since = own.sources().reads_since;
            let mut sources = outer.sources();
            sources.reads_since = sources.reads_since.min(reads_since);
        }
    }
}

impl fmt::Debug for DependencyRecorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DependencyRecorder").finish_non_exhaustive()
    }
}

/// Runs a future that loads again what its caller has just evicted. Without this, a load in a
/// [request](crate::Cache::request) counts as older than the request's own eviction, and is not stored.
///
/// ```
/// use cache_runtime::extension::after_own_eviction;
/// use cache_runtime::{Cache, Cluster, cacheable};
///
/// #[derive(Cluster)]
/// struct Dice;
///
/// #[cacheable(cluster = Dice, ttl = "1m")]
/// async fn roll() -> u128 {
///     fastrand::u128(..)
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let cache = Cache::current();
/// let rolled = cache.request(async {
///     cache_runtime::transaction::evict_committed(&cache, Dice).await.unwrap();
///     after_own_eviction(roll()).await
/// });
/// assert_eq!(rolled.await, roll().await);
/// # }
/// ```
pub async fn after_own_eviction<F: Future>(future: F) -> F::Output {
    Context::current().after_own_eviction().enter(future).await
}
