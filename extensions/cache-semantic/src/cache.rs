//! One call: the exact entry, else an entry that means the same, else the model.

use std::any::{type_name, type_name_of_val};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cache_runtime::journal::{Bookmark, Journal};
use cache_runtime::{Cache, CacheKey, Cluster, Target, Targets, depends_on};
use serde::{Serialize, de::DeserializeOwned};

use crate::entry::{Entries, Stored};
use crate::index::{Candidate, EntryId, Limits};
use crate::meaning::Meaning;
use crate::shelf::{Record, Shelf, Shelves};
use crate::{Answer, Builder, Embedder, Error, Source};

/// Changes with the encoding of records and with how words are read, so that releases do not share an index.
const FORMAT: u8 = 2;

/// The scope of answers that anyone may be given. Evict it as any other cluster.
#[derive(Clone, Copy, Debug, Cluster)]
#[cluster(name = "semantic_global")]
pub struct Global;

/// Caches answers of type `V` by the meaning of their prompts. Clones share it.
///
/// It keeps them in the [`Cache`] that an attribute would use at the place of the call.
pub struct SemanticCache<V = String>(Arc<Inner<V>>);

struct Inner<V> {
    settings: Builder<V>,
    /// A digest of all that, if it changed, would make earlier vectors or matches unfit.
    version: [u8; 32],
    shelves: Shelves,
    /// Set when a fault has been logged, so that each is logged once and not on every call.
    has_warned: AtomicBool,
    embedder_is_down: AtomicBool,
}

/// What a search learned, for use once the model's answer is stored.
struct Search {
    shelf: Arc<Shelf>,
    since: Bookmark,
    meaning: Meaning,
    /// The entry to compare the model's answer with.
    check: Option<Candidate>,
}

impl<V> SemanticCache<V> {
    /// A cache with the default settings, whose answers live for at most `ttl`.
    pub fn new(embedder: impl Embedder, ttl: Duration) -> Self {
        Self::builder(embedder, ttl).build()
    }

    /// Starts to describe a cache.
    pub fn builder(embedder: impl Embedder, ttl: Duration) -> Builder<V> {
        Builder::new(embedder, ttl)
    }

    pub(crate) fn with(settings: Builder<V>) -> Self {
        let version = format!(
            "{:?}",
            (
                FORMAT,
                &settings.embedder_id,
                &settings.matcher,
                settings.ttl,
                type_name::<V>()
            )
        );
        Self(Arc::new(Inner {
            version: blake3::hash(version.as_bytes()).into(),
            shelves: Shelves::new(settings.index_capacity),
            has_warned: AtomicBool::new(false),
            embedder_is_down: AtomicBool::new(false),
            settings,
        }))
    }
}

impl<V> SemanticCache<V>
where
    V: Serialize + DeserializeOwned + PartialEq + Clone + Send + Sync + 'static,
{
    /// Answers `prompt` from the cache, or else by awaiting `model()`.
    ///
    /// - `scope` is the clusters of those who may share an answer: `Tenant(t)`, `(Tenant(t), User(u))` or
    ///   [`Global`]. Evicting any of them evicts it. A scope that names no cluster caches nothing.
    /// - `exact` is everything else that shapes the answer, such as the model's name, the system prompt and the
    ///   parameters. It has to be equal and of the same type, so a `&str` and a `String` share no answers.
    /// - `prompt` is matched by meaning.
    ///
    /// # Errors
    /// Only those of `model`, which are not cached. If the embedder or Redis fails, the model is asked.
    pub async fn ask<E, F>(
        &self,
        scope: impl Target,
        exact: impl CacheKey,
        prompt: &str,
        model: impl FnOnce() -> F,
    ) -> Result<Answer<V>, E>
    where
        F: Future<Output = Result<V, E>>,
    {
        let (inner, settings) = (&*self.0, &self.0.settings);
        let (cache, scope, ttl) = (Cache::current(), Targets::of(&scope), settings.ttl);
        let journal = Journal::new(
            &cache,
            // Two types can write the same key, as unit structs do.
            &(inner.version, type_name_of_val(&exact), exact),
            &scope,
            settings.max_entries,
            ttl,
        );
        let Some(journal) = journal.filter(|_| !scope.is_empty()) else {
            inner.leave_uncached(&scope);
            return Ok(Answer {
                value: model().await?,
                source: Source::Miss,
            });
        };
        let entries = Entries {
            cache,
            scope,
            shelf: journal.id(),
            ttl,
        };
        let id: EntryId = blake3::hash(prompt.as_bytes()).into();

        let (mut search, mut asked) = (None, false);
        let load = async {
            search = inner.prepare(&entries, journal, prompt).await;
            if let Some(search) = &mut search
                && let Some(similar) = inner.find(&entries, id, search).await
            {
                // Stored under this prompt too, so that it is not embedded again. Having been read inside this
                // load, the original passes on its clusters and its expiry.
                return Ok(similar);
            }
            asked = true;
            let value = model().await?;
            Ok(Stored {
                value,
                source: Source::Exact,
                prompt: settings.keep_prompts.then(|| prompt.into()),
            })
        };
        let stored = match entries.get_or_load(id, load).await {
            Ok(stored) => stored,
            // A check must not turn a hit into a failure.
            Err(error) => match search
                .and_then(|search| search.check)
                .filter(|check| check.serves)
            {
                Some(check) => {
                    return entries
                        .similar(check)
                        .await
                        .map(Stored::into_answer)
                        .ok_or(error);
                }
                None => return Err(error),
            },
        };
        if !asked {
            return Ok(stored.into_answer());
        }
        // Only now, or another process would find the hint before its entry, and drop it.
        if let Some(search) = search {
            inner.remember(&entries, id, search, &stored.value).await;
        }
        Ok(Answer {
            value: stored.value,
            source: Source::Miss,
        })
    }
}

impl<V> Inner<V>
where
    V: Serialize + DeserializeOwned + PartialEq + Clone + Send + Sync + 'static,
{
    fn leave_uncached(&self, scope: &Targets) {
        depends_on(scope);
        if !self.has_warned.swap(true, Relaxed) {
            let cause = match scope.is_empty() {
                true => "its scope names no cluster; to share answers with everyone, pass `Global`",
                false => "its exact part is too large for a key; pass a digest of it",
            };
            tracing::warn!("a prompt is not cached because {cause}");
        }
    }

    /// `None` if the prompt can match only exactly, for good or for now.
    async fn prepare(&self, entries: &Entries, journal: Journal, prompt: &str) -> Option<Search> {
        let limits = Limits {
            entries: self.settings.max_entries,
            bytes: self.settings.index_capacity / 2,
        };
        let shelf = self.shelves.get(&entries.cache, journal, limits);
        let since = shelf.catch_up().await?;
        Some(Search {
            meaning: self.embed(prompt).await?,
            shelf,
            since,
            check: None,
        })
    }

    async fn embed(&self, prompt: &str) -> Option<Meaning> {
        let limit = self.settings.embed_timeout;
        let meaning = tokio::time::timeout(limit, self.settings.embedder.meaning(prompt)).await;
        match meaning.unwrap_or_else(|_| Err(Error::Embed(format!("no vector came in {limit:?}"))))
        {
            Ok(meaning) => meaning.inspect(|_| self.embedder_is_down.store(false, Relaxed)),
            Err(error) => {
                if !self.embedder_is_down.swap(true, Relaxed) {
                    tracing::warn!(%error, "prompts match only exactly until the embedder recovers");
                }
                None
            }
        }
    }

    async fn find(&self, entries: &Entries, id: EntryId, search: &mut Search) -> Option<Stored<V>> {
        let candidates = search.shelf.index.read().search(
            &search.meaning,
            &self.settings.matcher,
            Instant::now(),
        );
        let is_sampled = self
            .settings
            .verification
            .as_ref()
            .is_some_and(|verification| fastrand::f64() < verification.share);
        for candidate in candidates
            .into_iter()
            .filter(|candidate| candidate.id != id)
        {
            if is_sampled || !candidate.serves {
                search.check = Some(candidate);
                break;
            }
            match entries.similar(candidate).await {
                Some(similar) => return Some(similar),
                None => search.shelf.index.write().remove(&candidate.id),
            }
        }
        None
    }

    async fn remember(&self, entries: &Entries, id: EntryId, search: Search, fresh: &V) {
        let Search {
            shelf,
            since,
            meaning,
            check,
        } = search;
        if let Some((verification, check)) = self.settings.verification.as_ref().zip(check)
            && let Some(cached) = entries.similar(check).await
        {
            let agreed = (verification.agree)(&cached.value, fresh);
            shelf
                .publish(
                    since,
                    Record::Checked {
                        id: check.id,
                        score: check.likeness.score,
                        agreed,
                    },
                    entries.ttl,
                )
                .await;
        }
        shelf
            .publish(since, Record::Answered(id, meaning), entries.ttl)
            .await;
    }
}

impl<V> Clone for SemanticCache<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V> fmt::Debug for SemanticCache<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SemanticCache")
            .field("embedder", &self.0.settings.embedder_id)
            .finish_non_exhaustive()
    }
}
