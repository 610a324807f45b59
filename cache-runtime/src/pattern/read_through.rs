//! Caching without the attribute, for closures and code that is put together at run time.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::Binary;
use crate::declared::{Function, Site};
use crate::entry::{Copier, ValueRepr};
use crate::handle::Handles;
use crate::load::{Call, Fallible, Plain, Policy, Ttl, entry_tag, lookup};
use crate::value::Wire;
use crate::{Cache, CacheKey, KeyWriter, Tag, Target};

/// A family of entries with keys of type `K`: what a `#[cacheable]` function is to its calls, this
/// is to calls of [`Cache::get_or_load`]. Keep it in a `static`.
///
/// ```
/// use std::time::Duration;
/// use cache_runtime::{Cache, Cluster, ReadThrough};
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// static TITLES: ReadThrough<str> = ReadThrough::new("titles");
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
/// let (cache, ttl) = (Cache::memory(), Duration::from_secs(300));
/// let load = || async { anyhow::Ok("Apollo".to_owned()) };
/// let title = cache.get_or_load(&TITLES, "en", Project(42), ttl, load).await?;
/// assert_eq!(cache.peek(&TITLES, "en", Project(42)).await, Some(title));
///
/// cache.evict(TITLES.entry("en", Project(42))).await?;
/// assert_eq!(cache.peek::<_, String>(&TITLES, "en", Project(42)).await, None);
/// # Ok(()) }
/// ```
pub struct ReadThrough<K: ?Sized> {
    function: Function,
    key: PhantomData<fn(&K)>,
}

macro_rules! options {
    ($($(#[$doc:meta])* $name:ident($argument:ident: $type:ty);)*) => {$(
        $(#[$doc])*
        pub const fn $name(self, $argument: $type) -> Self {
            Self { function: self.function.$name($argument), key: PhantomData }
        }
    )*};
}

impl<K: CacheKey + ?Sized> ReadThrough<K> {
    /// The name identifies the family in every process and in the statistics, so give each its own.
    pub const fn new(name: &'static str) -> Self {
        Self {
            function: Function::new("read_through", name, 0).with_handle(),
            key: PhantomData,
        }
    }

    options! {
        /// Retires the entries of other versions. Under a fixed `build_id`, raise it when the
        /// loader's meaning changes: unlike the attribute, a family cannot see its loader's code.
        version(version: u64);
        /// Keeps a value of `None` this long. Without it, `None` is not cached.
        none_ttl(ttl: Duration);
        /// Serves a value for this long after it expired, if the loader fails.
        stale_if_error(window: Duration);
        /// How long a caller waits for another's load. The default is five seconds.
        wait(wait: Duration);
        /// Whether one caller reloads shortly before the expiry. It is on by default.
        early(early: bool);
        /// With `false`, staleness sampling leaves these entries out.
        sample(sample: bool);
    }

    /// A target that names exactly the entry with this key and these clusters.
    pub fn entry(&self, key: &K, clusters: impl Target) -> Option<Tag> {
        let Function { module, name, .. } = self.function;
        entry_tag(
            module,
            name,
            &self.key(KeyWriter::for_tag(), key, &clusters),
        )
    }

    fn key(&self, mut writer: KeyWriter, key: &K, clusters: &impl Target) -> KeyWriter {
        // Families with the same types share an instance, so only the name keeps them apart.
        self.function.name.write_key(&mut writer);
        // As a set: call sites may name the same clusters through different types.
        crate::Targets::of(clusters).write_key(&mut writer);
        key.write_key(&mut writer);
        writer
    }

    fn site<V>(&'static self) -> Site {
        Site::of(&self.function, &PhantomData::<fn(&K) -> V>)
    }
}

impl<K: ?Sized> fmt::Debug for ReadThrough<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadThrough")
            .field(&self.function.name)
            .finish()
    }
}

fn form<V>() -> ValueRepr<V>
where
    V: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    ValueRepr::new(Some(Copier::new()), Some(Wire::checked::<Binary>()))
}

impl Cache {
    /// The cached value, or else that of `load`, which is then kept for at most `ttl`.
    ///
    /// It is a `#[cacheable]` call in all but syntax: one loader runs per key, an `Err` is not
    /// cached, and an evicted value is never returned. `key` and `clusters` must together hold all
    /// that the result depends on. [`ReadThrough`] has an example.
    ///
    /// # Errors
    /// Only those of `load`.
    pub async fn get_or_load<K, V, E, F>(
        &self,
        family: &'static ReadThrough<K>,
        key: &K,
        clusters: impl Target,
        ttl: Duration,
        load: impl FnOnce() -> F,
    ) -> Result<V, E>
    where
        K: CacheKey + ?Sized,
        V: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
        F: Future<Output = Result<V, E>>,
    {
        let (site, shape) = (family.site::<V>(), Fallible::new());
        let call = {
            let written = family.key(KeyWriter::new(), key, &clusters);
            if let Some(hit) = lookup(shape, form(), site, Some(self), &written) {
                return hit;
            }
            Call::new(site, Some(self), &written, &clusters, Handles::new())
                .tagged(family.entry(key, &clusters))
        };
        let policy = Policy::new(shape, form(), Ttl::FromCall(ttl));
        policy.run(call, async move { load().await }).await
    }

    /// The value that [`get_or_load`](Self::get_or_load) would return without loading, from memory
    /// or Redis. It waits for no loader.
    pub async fn peek<K, V>(
        &self,
        family: &'static ReadThrough<K>,
        key: &K,
        clusters: impl Target,
    ) -> Option<V>
    where
        K: CacheKey + ?Sized,
        V: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let (site, shape) = (family.site::<V>(), Plain::new());
        let mut call = {
            let written = family.key(KeyWriter::new(), key, &clusters);
            if let Some(hit) = lookup(shape, form(), site, Some(self), &written) {
                return Some(hit);
            }
            Call::new(site, Some(self), &written, &clusters, Handles::new())
                .tagged(family.entry(key, &clusters))
        };
        // A peek has no TTL of its own by which to limit the entry's.
        let policy = Policy::new(shape, form(), Ttl::Fixed(Duration::MAX));
        Box::pin(async move { policy.peek(&mut call).await }).await
    }
}
