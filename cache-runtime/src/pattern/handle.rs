//! `entry = name`: a handle to the entry of one call.

use std::fmt;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use crate::context::{Context, Refresh};
use crate::evict::transaction::evict_committed;
use crate::load::peek;
use crate::{Cache, Error, Tag, Target, Targets};

/// One entry of a cached function, as the function that `entry = name` generates returns it.
///
/// It is a [`Target`], so `#[evicts]` can name it. Making it runs nothing.
/// A mutation evicts from its own cache, so give it the same `cache =` as the function. A handle takes
/// its arguments as the function does, so clone an owned one that the mutation needs too.
///
/// A handle also reaches the entry in other programs and builds, even if the function is in another
/// module there, or an id has another type with the same `Display` text. It does not if the function's
/// name, its clusters or the order of its inputs differ, or if an input without `Display` has changed its
/// type. Functions with the same name, clusters and inputs evict each other's entries.
///
/// ```
/// use cache_runtime::{cacheable, evicts};
///
/// #[cacheable(cluster = none, ttl = "5m", entry = title_entry)]
/// async fn title(id: u64, locale: &str) -> String {
///     format!("project {id} in {locale}")
/// }
///
/// #[evicts(title_entry(id, locale))]
/// async fn translate(id: u64, locale: &str) {}
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let (english, _) = (title(7, "en").await, title(7, "fr").await);
/// translate(7, "fr").await;
/// assert_eq!(title_entry(7, "fr").peek().await, None);
/// assert_eq!(title_entry(7, "en").peek().await, Some(english));
/// # }
/// ```
#[must_use = "a handle does nothing until it is evicted, peeked at or refreshed"]
pub struct EntryHandle<F> {
    /// Absent if the key is too large to have an entry.
    tag: Option<Tag>,
    /// The tag that the entry has in other programs and builds too.
    portable_tag: Option<Tag>,
    cache: Option<Cache>,
    /// The cached call, not yet polled.
    call: F,
}

impl<F: Future> EntryHandle<F> {
    #[doc(hidden)]
    pub fn new([tag, portable_tag]: [Option<Tag>; 2], cache: Option<Cache>, call: F) -> Self {
        Self {
            tag,
            portable_tag,
            cache,
            call,
        }
    }

    /// What the call would return without running its body. It waits for no loader.
    pub async fn peek(self) -> Option<F::Output> {
        peek(self.tag?, self.call).await
    }

    /// Evicts this entry, and the entries that were built from it, in every process.
    ///
    /// # Errors
    /// As [`Cache::evict`].
    pub async fn evict(self) -> Result<(), Error> {
        let eviction = Context::cache(self.cache.as_ref()).evict(Targets::of(&self));
        eviction.await
    }

    /// Loads the entry again, and replaces it in every process. If the body fails, the entry stays as it
    /// is. As under `#[evicts]`, an eviction that cannot reach Redis is retried in the background.
    pub async fn refresh(self) -> F::Output {
        let mut context = Context::current().after_own_eviction();
        if let Some(witness) = self.witness() {
            let _ = evict_committed(context.choose(self.cache.as_ref()), &witness).await;
            let entry = Targets::of(&(&self.tag, &self.portable_tag));
            context.refresh = Some(Arc::new(Refresh { entry, witness }));
        }
        context.enter(self.call).await
    }
}

impl<F> EntryHandle<F> {
    /// The tag by which a refresh learns of the evictions that came while it loaded.
    fn witness(&self) -> Option<Tag> {
        let tag = self.portable_tag.as_ref()?;
        Some(Tag::entry(xxh3_128(tag.as_str().as_bytes())))
    }
}

impl<F> Target for EntryHandle<F> {
    fn add_to(&self, targets: &mut Targets) {
        targets
            .add(&self.tag)
            .add(&self.portable_tag)
            .add(&self.witness());
    }
}

impl<F> fmt::Debug for EntryHandle<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EntryHandle").field(&self.tag).finish()
    }
}
