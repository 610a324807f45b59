//! One call: the exact entry, else an entry that means the same, else the model.

mod pending;
mod search;

use std::any::type_name_of_val;
use std::borrow::Cow;
use std::pin::pin;
use std::sync::Arc;

use cache_runtime::extension::{DependencyRecorder, after_own_eviction};
use cache_runtime::journal::Journal;
use cache_runtime::{Cache, CacheKey, Target, Targets, depends_on};

pub(crate) use self::pending::Lookup;
#[cfg(feature = "chat")]
pub(crate) use self::pending::Pending;
use crate::admission::{is_fit_value, private_kind};
use crate::cache::Inner;
use crate::entry::{Cacheable, Entries, Stored};
use crate::index::EntryId;
use crate::{Answer, Source};

/// A prompt, and how to treat it.
pub(crate) struct Question<'a, V> {
    pub prompt: Cow<'a, str>,
    /// If false, the prompt matches only exactly.
    pub matches_by_meaning: bool,
    /// If true, the model's answer replaces the cached one.
    pub regenerates: bool,
    /// The built-in veto, which passes the answers that may be stored.
    pub is_fit: fn(&V) -> bool,
}

impl<'a, V: 'static> Question<'a, V> {
    pub fn new(prompt: &'a str) -> Self {
        Self {
            prompt: prompt.into(),
            matches_by_meaning: true,
            regenerates: false,
            is_fit: is_fit_value,
        }
    }
}

pub(crate) struct Call<'a, V> {
    inner: Arc<Inner<V>>,
    question: Question<'a, V>,
    entries: Entries,
    id: EntryId,
    journal: Arc<Journal>,
}

impl<'a, V: Cacheable> Call<'a, V> {
    /// `None` if nothing can be cached for these arguments.
    pub fn new(
        inner: &Arc<Inner<V>>,
        scope: impl Target,
        exact: impl CacheKey,
        question: Question<'a, V>,
    ) -> Option<Self> {
        let (cache, scope, settings) = (Cache::current(), Targets::of(&scope), &inner.settings);
        // An outer entry belongs to the scope even if this call caches nothing.
        depends_on(&scope);
        if scope.is_empty() || scope.has_missing_part() {
            inner.faults.scope.warn(format_args!(
                "a prompt is not cached because its scope has a missing part, such as `None`; to share answers \
                 with everyone, pass `Global`"
            ));
            return None;
        }
        if question.prompt.trim().is_empty() {
            return None;
        }
        // Two types can write the same key, as unit structs do.
        let key = (inner.version, type_name_of_val(&exact), exact);
        let Some(journal) = Journal::new(&cache, &key, &scope, settings.max_entries, settings.ttl)
        else {
            inner.faults.exact_part.warn(format_args!(
                "a prompt is not cached because its exact part is too large for a key; pass a digest of it"
            ));
            return None;
        };
        Some(Self {
            inner: inner.clone(),
            entries: Entries {
                cache,
                scope,
                shelf: journal.id(),
                ttl: settings.ttl,
            },
            id: blake3::hash(question.prompt.as_bytes()).into(),
            journal: Arc::new(journal),
            question,
        })
    }

    /// Runs `model` on a miss, while other callers of the same prompt wait for its answer.
    pub async fn answer<E>(
        self,
        model: impl Future<Output = Result<V, E>>,
    ) -> Result<Answer<V>, E> {
        if self.inner.settings.shadow.is_some() {
            return self.answer_alone(model).await;
        }
        let (mut model, mut search, mut fresh) = (pin!(model), None, None);
        let load = async {
            if let Some(similar) = self.find_similar(&mut search).await {
                // The answer is stored under this prompt too, so that the prompt is not embedded again.
                return Ok(Some(similar));
            }
            self.count(&Source::Miss);
            let dependencies = DependencyRecorder::new();
            let value = dependencies.record(model.as_mut()).await;
            dependencies.pass_on();
            Ok(self.admit(fresh.insert(value?), &dependencies))
        };
        let stored = match self.get_or_load(load).await {
            Ok(stored) => stored,
            Err(error) => return self.unchecked_hit(search).await.ok_or(error),
        };
        match (fresh, stored) {
            (Some(fresh), stored) => {
                if let Some(search) = search.filter(|_| stored.is_some()) {
                    self.remember(search, &fresh).await;
                }
                Ok(Answer::miss(fresh))
            }
            (None, Some(stored)) => {
                self.count(&stored.source);
                Ok(stored.into_answer())
            }
            // This call waited for another, whose answer was not fit to share.
            (None, None) => self.inner.pass_through(model).await,
        }
    }

    /// As [`answer`](Self::answer), but no caller waits for the model's answer to another.
    async fn answer_alone<E>(
        self,
        model: impl Future<Output = Result<V, E>>,
    ) -> Result<Answer<V>, E> {
        match self.look_up().await {
            Lookup::Hit(answer) => Ok(answer),
            Lookup::Miss(pending) => {
                let fresh = pending.run(model).await?;
                pending.finish(Some(&fresh)).await;
                Ok(Answer::miss(fresh))
            }
        }
    }

    pub async fn forget(&self) -> Result<(), cache_runtime::Error> {
        let find = async {
            match self.entries.peek::<V>(self.id).await {
                Some(stored) => Some(stored),
                None => self
                    .best_match(&self.search().await?)
                    .await
                    .map(|hit| hit.1),
            }
        };
        // An outer entry must not depend on the answer that is about to be evicted.
        let found = DependencyRecorder::new().record(find).await;
        let origin = found.map_or(self.id, |stored| stored.origin);
        self.entries.evict([self.id, origin]).await
    }

    /// This prompt's entry, or else that of `load`. A call that regenerates evicts the old answer first.
    async fn get_or_load<E>(
        &self,
        load: impl Future<Output = Result<Option<Stored<V>>, E>>,
    ) -> Result<Option<Stored<V>>, E> {
        let entry = self.entries.get_or_load(self.id, load);
        if !self.question.regenerates {
            return entry.await;
        }
        // An eviction that cannot reach Redis is retried in the background.
        let _ = self.forget().await;
        after_own_eviction(entry).await
    }

    /// The entry for the model's answer, unless the answer is vetoed or private.
    fn admit(&self, value: &V, dependencies: &DependencyRecorder) -> Option<Stored<V>> {
        let settings = &self.inner.settings;
        if !(self.question.is_fit)(value) || settings.vetoes.iter().any(|veto| veto(value)) {
            self.inner.counts.lock().vetoed += 1;
            return None;
        }
        let clusters = dependencies.clusters();
        if let Some(kind) = private_kind(&clusters, &self.entries.scope, &settings.shareable) {
            self.inner.counts.lock().private += 1;
            self.inner.faults.privacy.warn(format_args!(
                "an answer is not cached because it depends on a `{kind}` cluster outside its scope; add the \
                 cluster to the scope, or declare its kind `shareable`"
            ));
            return None;
        }
        let is_judged = settings.judge.is_some() && self.question.matches_by_meaning;
        Some(Stored {
            value: value.clone(),
            source: Source::Exact,
            origin: self.id,
            prompt: (settings.keep_prompts || is_judged).then(|| self.question.prompt.to_string()),
        })
    }

    fn count(&self, source: &Source) {
        self.inner.counts.lock().add(source);
    }
}
