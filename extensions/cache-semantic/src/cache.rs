//! The public face of the cache.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::{CacheKey, Cluster, Target};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use crate::call::{Call, Question};
use crate::faults::Faults;
use crate::shelf::Shelves;
use crate::{Answer, Builder, Counts, Embedder};

/// Changes with the encoding of records and with how words are read, so that releases do not share an index.
const FORMAT: u8 = 3;

/// The scope of answers that anyone may be given. Evict it as any other cluster.
#[derive(Clone, Copy, Debug, Cluster)]
#[cluster(name = "semantic_global")]
pub struct Global;

/// Caches answers of type `V` by the meaning of their prompts. Clones share it.
///
/// It keeps them in the [`Cache`](cache_runtime::Cache) that an attribute would use at the place of the call.
pub struct SemanticCache<V = String>(pub(crate) Arc<Inner<V>>);

pub(crate) struct Inner<V> {
    pub settings: Builder<V>,
    /// A digest of all that, if it changed, would make earlier vectors or matches unfit.
    pub version: [u8; 32],
    pub shelves: Shelves,
    pub counts: Mutex<Counts>,
    pub faults: Faults,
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

    /// How this cache and its clones have answered so far.
    pub fn counts(&self) -> Counts {
        *self.0.counts.lock()
    }

    pub(crate) fn with(settings: Builder<V>) -> Self {
        let version = format!(
            "{:?}",
            (
                FORMAT,
                &settings.embedder_id,
                &settings.matcher,
                settings.judge.as_ref().map(|judge| judge.name()),
                &settings.shareable,
                settings.ttl,
                type_name::<V>()
            )
        );
        Self(Arc::new(Inner {
            version: blake3::hash(version.as_bytes()).into(),
            shelves: Shelves::new(settings.index_capacity),
            counts: Mutex::default(),
            faults: Faults::default(),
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
    ///   [`Global`]. Evicting any of them evicts it. A scope with a missing part, such as `None`, caches nothing.
    /// - `exact` is everything else that shapes the answer, such as the model's name, the system prompt and the
    ///   parameters. It has to be equal and of the same type, so a `&str` and a `String` share no answers.
    /// - `prompt` is matched by meaning. A blank one is not cached.
    ///
    /// A caller waits up to two minutes for another caller's model call.
    ///
    /// The answer is not stored if `model` depended on a cluster outside the scope that is not
    /// [`shareable`](Builder::shareable), or if it is [vetoed](Builder::unless).
    ///
    /// # Errors
    /// Only those of `model`, which are not cached. If the embedder, the judge or Redis fails, the model is asked.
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
        self.answer(scope, exact, Question::new(prompt), model)
            .await
    }

    /// [Forgets](Self::forget) the answer to `prompt`, asks the model, and stores the new answer in its place.
    ///
    /// # Errors
    /// Only those of `model`. The old answer is gone even then.
    pub async fn regenerate<E, F>(
        &self,
        scope: impl Target,
        exact: impl CacheKey,
        prompt: &str,
        model: impl FnOnce() -> F,
    ) -> Result<Answer<V>, E>
    where
        F: Future<Output = Result<V, E>>,
    {
        let question = Question {
            regenerates: true,
            ..Question::new(prompt)
        };
        self.answer(scope, exact, question, model).await
    }

    /// Evicts the answer that `prompt` would get, for every prompt that shares it and in every process.
    ///
    /// # Errors
    /// As [`Cache::evict`](cache_runtime::Cache::evict).
    pub async fn forget(
        &self,
        scope: impl Target,
        exact: impl CacheKey,
        prompt: &str,
    ) -> Result<(), cache_runtime::Error> {
        self.forget_answer(scope, exact, Question::new(prompt))
            .await
    }

    pub(crate) async fn answer<E, F>(
        &self,
        scope: impl Target,
        exact: impl CacheKey,
        question: Question<'_, V>,
        model: impl FnOnce() -> F,
    ) -> Result<Answer<V>, E>
    where
        F: Future<Output = Result<V, E>>,
    {
        let model = async { model().await };
        match Call::new(&self.0, scope, exact, question) {
            Some(call) => call.answer(model).await,
            None => self.0.pass_through(model).await,
        }
    }

    pub(crate) async fn forget_answer(
        &self,
        scope: impl Target,
        exact: impl CacheKey,
        question: Question<'_, V>,
    ) -> Result<(), cache_runtime::Error> {
        match Call::new(&self.0, scope, exact, question) {
            Some(call) => call.forget().await,
            None => Ok(()),
        }
    }
}

impl<V> Inner<V> {
    /// Asks the model for an answer that is not to be stored.
    pub async fn pass_through<T, E>(
        &self,
        model: impl Future<Output = Result<T, E>>,
    ) -> Result<Answer<T>, E> {
        self.counts.lock().misses += 1;
        model.await.map(Answer::miss)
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
