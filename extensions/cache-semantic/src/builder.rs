use std::time::Duration;

use crate::embed::AnyEmbedder;
use crate::{Embedder, Matcher, SemanticCache};

/// The runtime's limit for any entry.
const MAX_TTL: Duration = Duration::from_secs(365 * 24 * 60 * 60);

type Agree<V> = dyn Fn(&V, &V) -> bool + Send + Sync;

pub(crate) struct Verification<V> {
    pub share: f64,
    pub agree: Box<Agree<V>>,
}

/// The settings of a [`SemanticCache`].
///
/// ```
/// # use std::time::Duration;
/// # use cache_semantic::{Embedder, Matcher, SemanticCache};
/// # fn example(embedder: impl Embedder, matcher: Matcher) {
/// let labels = SemanticCache::<String>::builder(embedder, Duration::from_secs(3600))
///     .matcher(matcher)
///     .max_entries(10_000)
///     .verify(0.05, |cached, fresh| cached == fresh)
///     .build();
/// # }
/// ```
#[must_use]
pub struct Builder<V> {
    pub(crate) embedder: Box<dyn AnyEmbedder>,
    pub(crate) embedder_id: String,
    pub(crate) ttl: Duration,
    pub(crate) matcher: Matcher,
    pub(crate) max_entries: usize,
    pub(crate) index_capacity: usize,
    pub(crate) embed_timeout: Duration,
    pub(crate) keep_prompts: bool,
    pub(crate) verification: Option<Verification<V>>,
}

impl<V> Builder<V> {
    pub(crate) fn new(embedder: impl Embedder, ttl: Duration) -> Self {
        Self {
            embedder_id: embedder.id().into(),
            matcher: embedder.matcher(),
            embedder: Box::new(embedder),
            ttl: ttl.min(MAX_TTL),
            max_entries: 100_000,
            index_capacity: 256 << 20,
            embed_timeout: Duration::from_secs(5),
            keep_prompts: false,
            verification: None,
        }
    }

    /// Replaces the embedder's own matcher, as a rule with one from [`Matcher::calibrate`].
    pub fn matcher(self, matcher: Matcher) -> Self {
        Self { matcher, ..self }
    }

    /// How many prompts of one scope and exact part can be found by meaning. Beyond it, the oldest match only
    /// exactly. The default is 100,000.
    pub fn max_entries(self, max_entries: usize) -> Self {
        Self {
            max_entries,
            ..self
        }
    }

    /// The bytes that this process spends on all scopes' vectors, of which one scope may take half. The scopes
    /// least recently asked make room, and are read again from Redis when needed. The default is 256 MiB.
    pub fn index_capacity(self, index_capacity: usize) -> Self {
        Self {
            index_capacity,
            ..self
        }
    }

    /// How long to wait for the embedder before asking the model instead. The default is 5 seconds.
    pub fn embed_timeout(self, embed_timeout: Duration) -> Self {
        Self {
            embed_timeout,
            ..self
        }
    }

    /// Stores each prompt in clear beside its answer, so that a semantic hit can show what it matched.
    pub fn keep_prompts(self, keep_prompts: bool) -> Self {
        Self {
            keep_prompts,
            ..self
        }
    }

    /// Learns a threshold for each entry from the real model. `agree(cached, fresh)` says whether two answers
    /// are as good as each other.
    ///
    /// This `share` of would-be semantic hits asks the model anyway, and a near miss, which asks it in any
    /// case, is compared too. An entry that was wrong serves only above that score from then on. One that was
    /// right at three scores below the threshold, and never wrong, serves from the highest of them.
    pub fn verify(
        self,
        share: f64,
        agree: impl Fn(&V, &V) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            verification: Some(Verification {
                share,
                agree: Box::new(agree),
            }),
            ..self
        }
    }

    /// The cache with these settings.
    pub fn build(self) -> SemanticCache<V> {
        SemanticCache::with(self)
    }
}
