//! Answers and verdicts as ordinary entries of the runtime, which is where their promise comes from.

use std::time::Duration;

use cache_runtime::transaction::evict_committed;
use cache_runtime::{Cache, ReadThrough, Targets};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::index::EntryId;
use crate::matcher::Likeness;
use crate::shelf::ShelfId;
use crate::{Answer, Error, Source};

/// A model takes long and costs money, so callers wait for each other, and none reloads ahead of time.
/// It also words each answer anew, which sampling would take for a missed eviction.
static ANSWERS: ReadThrough<(ShelfId, EntryId)> = ReadThrough::new("semantic")
    .wait(Duration::from_secs(120))
    .none_ttl(Duration::ZERO)
    .early(false)
    .sample(false);

/// The key holds the cached prompt's id and then the asked one's.
static VERDICTS: ReadThrough<(ShelfId, EntryId, EntryId)> = ReadThrough::new("semantic_verdict")
    .early(false)
    .sample(false);

/// What the runtime needs of an answer's type.
pub(crate) trait Cacheable:
    Serialize + DeserializeOwned + PartialEq + Clone + Send + Sync + 'static
{
}

impl<V: Serialize + DeserializeOwned + PartialEq + Clone + Send + Sync + 'static> Cacheable for V {}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stored<V> {
    pub value: V,
    /// What a later call with the same prompt is told.
    pub source: Source,
    /// The prompt that the model answered, which for a semantic hit is not the entry's own.
    pub origin: EntryId,
    /// The prompt in clear, if `keep_prompts` or a judge needs it.
    pub prompt: Option<String>,
}

impl<V> Stored<V> {
    pub fn into_answer(self) -> Answer<V> {
        Answer {
            value: self.value,
            source: self.source,
        }
    }

    /// This answer as a semantic hit of another prompt.
    pub fn lend(self, likeness: Likeness, shows_prompt: bool) -> Self {
        Self {
            source: Source::Semantic {
                score: likeness.similarity,
                similarity: likeness.similarity,
                judged: likeness.needs_judge,
                prompt: self.prompt.filter(|_| shows_prompt),
            },
            prompt: None,
            ..self
        }
    }
}

/// The entries of one scope and exact part.
pub(crate) struct Entries {
    pub cache: Cache,
    pub scope: Targets,
    pub shelf: ShelfId,
    pub ttl: Duration,
}

impl Entries {
    /// A load that gives `None` stores nothing, and the callers that waited for it get `None` too. Its
    /// TTL of zero also keeps an outer entry from storing the answer that was withheld here.
    pub async fn get_or_load<V: Cacheable, E>(
        &self,
        id: EntryId,
        load: impl Future<Output = Result<Option<Stored<V>>, E>>,
    ) -> Result<Option<Stored<V>>, E> {
        self.cache
            .get_or_load(&ANSWERS, &(self.shelf, id), &self.scope, self.ttl, || load)
            .await
    }

    pub async fn peek<V: Cacheable>(&self, id: EntryId) -> Option<Stored<V>> {
        let key = (self.shelf, id);
        self.cache.peek(&ANSWERS, &key, &self.scope).await?
    }

    /// The answer that the model gave to this prompt. A borrowed one is not lent on, or meaning would drift
    /// along the chain.
    pub async fn original<V: Cacheable>(&self, id: EntryId) -> Option<Stored<V>> {
        self.peek(id).await.filter(|stored| stored.origin == id)
    }

    /// Evicts these entries, and with them the semantic hits that borrowed from them.
    pub async fn evict(&self, ids: [EntryId; 2]) -> Result<(), cache_runtime::Error> {
        let tags = ids.map(|id| ANSWERS.entry(&(self.shelf, id), &self.scope));
        evict_committed(&self.cache, tags).await
    }

    pub async fn verdict(
        &self,
        cached: EntryId,
        asked: EntryId,
        judge: impl Future<Output = Result<bool, Error>>,
    ) -> Result<bool, Error> {
        let key = (self.shelf, cached, asked);
        self.cache
            .get_or_load(&VERDICTS, &key, &self.scope, self.ttl, || judge)
            .await
    }
}
