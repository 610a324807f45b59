//! The public functions that read or change the context.

use std::pin::pin;

use super::{Context, LoadFlag};
use crate::{Target, Targets};

/// Says that the result being loaded also belongs to these clusters.
///
/// Use it for clusters that only the body can know. Outside a cached body it does nothing, and that
/// includes a task which the body started in another way than by [`spawn`].
///
/// ```
/// use cache_runtime::{Cluster, cacheable, depends_on};
///
/// #[derive(Cluster)]
/// struct Project(u64);
/// #[derive(Cluster)]
/// struct User(u64);
/// # async fn owner_of(_: u64) -> (u64, String) { (1, String::new()) }
///
/// #[cacheable(cluster = Project(id), ttl = "5m")]
/// async fn owner_name(id: u64) -> String {
///     let (user, name) = owner_of(id).await;
///     depends_on(User(user));
///     name
/// }
/// ```
pub fn depends_on(targets: impl Target) {
    if let Some(dependencies) = Context::current().dependencies {
        dependencies.add(&Targets::of(&targets));
    }
}

/// Runs a future in which cached calls run their bodies, and neither read nor fill any cache.
/// Evictions in it work as usual.
///
/// ```
/// # use cache_runtime::{bypass, cacheable};
/// #[cacheable(cluster = none, ttl = "1m")]
/// async fn roll() -> u128 {
///     fastrand::u128(..)
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let cached = roll().await;
/// assert_ne!(bypass(roll()).await, cached);
/// assert_eq!(roll().await, cached);
/// # }
/// ```
pub async fn bypass<F: Future>(future: F) -> F::Output {
    Context {
        bypass: true,
        ..Context::current()
    }
    .enter(future)
    .await
}

/// Runs a future, and also tells whether the cache answered it: `true` if no cached call in it had to
/// run its body. Sharing another caller's load counts as a hit.
///
/// ```
/// # use cache_runtime::{cacheable, was_hit};
/// #[cacheable(cluster = none, ttl = "1m")]
/// async fn answer() -> u32 {
///     42
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// assert_eq!(was_hit(answer()).await, (42, false));
/// assert_eq!(was_hit(answer()).await, (42, true));
/// # }
/// ```
pub async fn was_hit<F: Future>(future: F) -> (F::Output, bool) {
    let mut context = Context::current();
    let outer = context.has_loaded.replace(LoadFlag::default());
    let mut within = pin!(context.enter(future));
    let output = within.as_mut().await;
    let has_loaded = (within.context.has_loaded.as_ref()).is_some_and(LoadFlag::is_raised);
    if let Some(outer) = outer.filter(|_| has_loaded) {
        outer.raise();
    }
    (output, !has_loaded)
}

/// `tokio::spawn` for a task that works on behalf of its caller.
///
/// The task uses the caller's cache and is part of its request. In a cached body, the clusters of
/// the task's cached calls become the outer entry's, provided that the body awaits the task.
///
/// It is not part of the caller's `deferred` or `#[evicts]` call, which it may outlive. For a worker that
/// lives on after the request, use `tokio::spawn`: this task stores no value of a cluster that has been
/// evicted since the request began.
///
/// ```
/// use cache_runtime::{Cluster, cacheable, spawn};
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// #[cacheable(cluster = Project(id), ttl = "5m")]
/// async fn name(id: u64) -> String {
///     format!("project {id}")
/// }
///
/// // Evicting either project evicts this entry too.
/// #[cacheable(cluster = none, ttl = "5m")]
/// async fn both() -> Result<[String; 2], tokio::task::JoinError> {
///     let (one, other) = (spawn(name(1)), spawn(name(2)));
///     Ok([one.await?, other.await?])
/// }
/// ```
///
/// # Panics
/// Outside a tokio runtime.
#[track_caller]
pub fn spawn<F>(future: F) -> tokio::task::JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    tokio::spawn(Context::for_task().enter(future))
}

/// `tokio::task::spawn_blocking` for a closure that works on behalf of its caller, as [`spawn`] is for
/// a future.
///
/// ```
/// use cache_runtime::{Cluster, cacheable, spawn_blocking};
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// #[cacheable(cluster = Project(id), ttl = "5m")]
/// fn render(id: u64) -> String {
///     format!("project {id}")
/// }
///
/// // Evicting the project evicts this entry too.
/// #[cacheable(cluster = none, ttl = "5m")]
/// async fn front_page() -> Result<String, tokio::task::JoinError> {
///     spawn_blocking(|| render(1)).await
/// }
/// ```
///
/// # Panics
/// Outside a tokio runtime.
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(
    run: impl FnOnce() -> T + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    let mut context = Context::for_task();
    tokio::task::spawn_blocking(move || context.in_scope(run))
}
