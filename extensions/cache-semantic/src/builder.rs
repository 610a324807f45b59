use std::time::Duration;

use cache_runtime::Cluster;

use crate::embed::AnyEmbedder;
use crate::judge::AnyJudge;
use crate::{Embedder, Judge, Matcher, SemanticCache, ShadowHit};

/// The runtime's limit for any entry.
const MAX_TTL: Duration = Duration::from_secs(365 * 24 * 60 * 60);

type Agree<V> = dyn Fn(&V, &V) -> bool + Send + Sync;
type Veto<V> = dyn Fn(&V) -> bool + Send + Sync;
type Report<V> = dyn Fn(ShadowHit<'_, V>) + Send + Sync;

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
    pub(crate) judge: Option<Box<dyn AnyJudge>>,
    pub(crate) judge_timeout: Duration,
    /// The names of the shareable kinds.
    pub(crate) shareable: Vec<&'static str>,
    pub(crate) vetoes: Vec<Box<Veto<V>>>,
    pub(crate) shadow: Option<Box<Report<V>>>,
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
            judge: None,
            judge_timeout: Duration::from_secs(5),
            shareable: Vec::new(),
            vetoes: Vec::new(),
            shadow: None,
            max_entries: 100_000,
            index_capacity: 256 << 20,
            embed_timeout: Duration::from_secs(5),
            keep_prompts: false,
            verification: None,
        }
    }

    /// Replaces the embedder's own matcher, as a rule with one from [`Matcher::calibrate`]. With a judge,
    /// a higher threshold calls it less often.
    pub fn matcher(self, matcher: Matcher) -> Self {
        Self { matcher, ..self }
    }

    /// Lets `judge` allow matches that the words alone cannot. The judge needs both prompts, so each prompt is
    /// then stored in clear beside its answer.
    pub fn judge(self, judge: impl Judge) -> Self {
        Self {
            judge: Some(Box::new(judge)),
            ..self
        }
    }

    /// How long to wait for the judge before asking the model instead. The default is 5 seconds.
    pub fn judge_timeout(self, judge_timeout: Duration) -> Self {
        Self {
            judge_timeout,
            ..self
        }
    }

    /// Declares that whatever a model call reads from clusters of the kind `C` may be shown to everyone in the
    /// call's scope. Without it, an answer that depends on a cluster outside its scope is not stored.
    pub fn shareable<C: Cluster>(mut self) -> Self {
        self.shareable.push(C::KIND.name);
        self
    }

    /// Returns the answers for which `veto` is true without storing them. It adds to earlier vetoes, and to the
    /// built-in one for a `String` that is blank or opens with a refusal in English.
    pub fn unless(mut self, veto: impl Fn(&V) -> bool + Send + Sync + 'static) -> Self {
        self.vetoes.push(Box::new(veto));
        self
    }

    /// Serves nothing from the cache, and calls `report` with each hit that it would have served, once the model
    /// has answered. The cache fills as it otherwise would.
    pub fn shadow(self, report: impl Fn(ShadowHit<'_, V>) + Send + Sync + 'static) -> Self {
        Self {
            shadow: Some(Box::new(report)),
            ..self
        }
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
    ///
    /// A threshold per entry is vCache's idea (arXiv 2502.03771).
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
