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
        /// The matcher's score, up to 1.
        score: f32,
        /// The cosine of the two prompts' vectors.
        similarity: f32,
        /// The other prompt, with [`Builder::keep_prompts`](crate::Builder::keep_prompts).
        prompt: Option<String>,
    },
    /// This call asked the model.
    Miss,
}
