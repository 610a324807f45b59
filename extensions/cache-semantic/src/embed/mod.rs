//! Turning a prompt into a vector.

#[cfg(feature = "local")]
mod local;
#[cfg(feature = "openai")]
mod openai;

#[cfg(feature = "local")]
pub use local::LocalModel;
#[cfg(feature = "openai")]
pub use openai::OpenAi;

use futures_util::future::BoxFuture;

use crate::meaning::Meaning;
use crate::{Error, Matcher};

/// A model that maps texts of similar meaning to vectors of similar direction.
///
/// ```
/// use cache_semantic::{Embedder, Error};
///
/// struct Letters;
///
/// impl Embedder for Letters {
///     fn id(&self) -> &str {
///         "letters-1"
///     }
///
///     async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, Error> {
///         Ok(Some(('a'..='z').map(|letter| text.matches(letter).count() as f32).collect()))
///     }
/// }
/// ```
pub trait Embedder: Send + Sync + 'static {
    /// Names the vector space. Vectors are compared only with those of the same id, so it has to change
    /// whenever the model does.
    fn id(&self) -> &str;

    /// The vector of `text`, or `None` if the model cannot read all of it. Never truncate: two prompts that
    /// differ only in the part left out would look the same.
    fn embed(&self, text: &str) -> impl Future<Output = Result<Option<Vec<f32>>, Error>> + Send;

    /// The matcher to use unless the cache is given one.
    fn matcher(&self) -> Matcher {
        Matcher::default()
    }
}

/// An [`Embedder`] as a trait object, so that the cache's type need not name it.
pub(crate) trait AnyEmbedder: Send + Sync {
    fn meaning<'a>(&'a self, prompt: &'a str) -> BoxFuture<'a, Result<Option<Meaning>, Error>>;
}

impl<E: Embedder> AnyEmbedder for E {
    fn meaning<'a>(&'a self, prompt: &'a str) -> BoxFuture<'a, Result<Option<Meaning>, Error>> {
        Box::pin(Meaning::of(self, prompt))
    }
}
