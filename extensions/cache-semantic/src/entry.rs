//! Answers as ordinary entries of the runtime, which is where their promise comes from.

use std::time::Duration;

use cache_runtime::{Cache, ReadThrough, Targets};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::index::{Candidate, EntryId};
use crate::matcher::Likeness;
use crate::shelf::ShelfId;
use crate::{Answer, Source};

/// A model takes long and costs money, so callers wait for each other, and none reloads ahead of time.
/// It also words each answer anew, which sampling would take for a missed eviction.
static ANSWERS: ReadThrough<(ShelfId, EntryId)> = ReadThrough::new("semantic")
    .wait(Duration::from_secs(120))
    .early(false)
    .sample(false);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stored<V> {
    pub value: V,
    /// What a later call with the same prompt is told.
    pub source: Source,
    pub prompt: Option<String>,
}

impl<V> Stored<V> {
    pub fn into_answer(self) -> Answer<V> {
        Answer {
            value: self.value,
            source: self.source,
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
    pub async fn get_or_load<V, E>(
        &self,
        id: EntryId,
        load: impl Future<Output = Result<Stored<V>, E>>,
    ) -> Result<Stored<V>, E>
    where
        V: Serialize + DeserializeOwned + PartialEq + Clone + Send + Sync + 'static,
    {
        self.cache
            .get_or_load(&ANSWERS, &(self.shelf, id), &self.scope, self.ttl, || load)
            .await
    }

    /// The candidate's answer as a semantic hit, if it is still valid.
    pub async fn similar<V>(&self, candidate: Candidate) -> Option<Stored<V>>
    where
        V: Serialize + DeserializeOwned + PartialEq + Clone + Send + Sync + 'static,
    {
        let Stored {
            value,
            source,
            prompt,
        } = self
            .cache
            .peek(&ANSWERS, &(self.shelf, candidate.id), &self.scope)
            .await?;
        let Likeness { score, similarity } = candidate.likeness;
        // An answer that is itself borrowed is not lent on, or meaning would drift along the chain.
        (source == Source::Exact).then(|| Stored {
            value,
            source: Source::Semantic {
                score,
                similarity,
                prompt,
            },
            prompt: None,
        })
    }
}
