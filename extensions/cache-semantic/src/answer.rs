use serde::{Deserialize, Serialize};

/// What [`SemanticCache::ask`](crate::SemanticCache::ask) returns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer<V> {
    /// What the model said, now or earlier.
    pub value: V,
    /// Which of the two, and to which prompt.
    pub source: Source,
}

impl<V> Answer<V> {
    pub(crate) fn miss(value: V) -> Self {
        Self {
            value,
            source: Source::Miss,
        }
    }
}

/// A hit that [shadow mode](crate::Builder::shadow) held back.
#[derive(Debug)]
#[non_exhaustive]
pub struct ShadowHit<'a, V> {
    /// The prompt that was asked.
    pub prompt: &'a str,
    /// What the cache would have served.
    pub cached: &'a Answer<V>,
    /// What the model said, and the caller got.
    pub fresh: &'a V,
}

/// Where an answer came from.
///
/// ```
/// use cache_semantic::Source;
///
/// fn header(source: &Source) -> String {
///     match source {
///         Source::Exact => "hit".into(),
///         Source::Semantic { score, .. } => format!("hit; score={score:.2}"),
///         Source::Miss => "miss".into(),
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// The model gave it to this very prompt, in another call.
    Exact,
    /// The model gave it to another prompt, which the matcher took to mean the same.
    #[non_exhaustive]
    Semantic {
        /// What the matcher's threshold was compared with, which is `similarity`.
        score: f32,
        /// The cosine of the two prompts' vectors.
        similarity: f32,
        /// Whether it took a [`Judge`](crate::Judge) to allow the match.
        judged: bool,
        /// The other prompt, with [`Builder::keep_prompts`](crate::Builder::keep_prompts).
        prompt: Option<String>,
    },
    /// This call asked the model.
    Miss,
}
