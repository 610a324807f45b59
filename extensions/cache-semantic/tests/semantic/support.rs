use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::{Cache, Cluster, Target};
use cache_semantic::{Answer, Embedder, Error, Matcher, SemanticCache, Source};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const PROMPT: &str = "How do I reset my password?";
pub const REPHRASED: &str = "How can I reset my password?";
pub const REPHRASED_AGAIN: &str = "How should I reset my password?";

#[derive(Cluster)]
pub struct Tenant(pub u64);

#[derive(Cluster)]
pub struct User(pub u64);

/// Takes every prompt for the same, which leaves keeping them apart to the cache.
#[derive(Clone, Default)]
pub struct Blind {
    pub id: &'static str,
    pub calls: Arc<AtomicUsize>,
}

impl Embedder for Blind {
    fn id(&self) -> &str {
        self.id
    }

    async fn embed(&self, _: &str) -> Result<Option<Vec<f32>>, Error> {
        self.calls.fetch_add(1, SeqCst);
        Ok(Some(vec![1.0; 16]))
    }

    fn matcher(&self) -> Matcher {
        Matcher::new(0.9)
    }
}

/// Two-dimensional vectors, at the angle in radians that a function gives.
pub struct Angles<F>(pub F);

impl<F: Fn(&str) -> f32 + Send + Sync + 'static> Embedder for Angles<F> {
    fn id(&self) -> &str {
        "angles"
    }

    async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, Error> {
        Ok(Some(vec![self.0(text).cos(), self.0(text).sin()]))
    }
}

/// A semantic cache and the cache that it is asked in.
#[derive(Clone)]
pub struct App {
    pub cache: Cache,
    pub answers: SemanticCache,
}

impl App {
    pub fn new(embedder: impl Embedder) -> Self {
        Self::with(SemanticCache::new(embedder, HOUR))
    }

    pub fn with(answers: SemanticCache) -> Self {
        Self {
            cache: Cache::memory(),
            answers,
        }
    }

    /// Asks a model that would say `fresh`.
    pub async fn ask(&self, scope: impl Target, prompt: &str, fresh: &str) -> Answer<String> {
        let model = || async { Ok::<_, Infallible>(fresh.to_owned()) };
        let Ok(answer) = self
            .cache
            .scope(self.answers.ask(scope, "model", prompt, model))
            .await;
        answer
    }

    /// Whether `b` gets `a`'s answer, in a scope of their own.
    pub async fn matches(&self, a: &str, b: &str) -> bool {
        let scope = User(fastrand::u64(..));
        self.ask(&scope, a, "a").await;
        is_semantic(&self.ask(&scope, b, "b").await)
    }
}

pub fn is_semantic(answer: &Answer<String>) -> bool {
    matches!(answer.source, Source::Semantic { .. })
}
