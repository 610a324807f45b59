//! The second stage of matching, for prompts whose words do not align.

#[cfg(feature = "local")]
mod local;

use futures_util::future::BoxFuture;
#[cfg(feature = "local")]
pub use local::LocalJudge;

use crate::Error;

/// Decides whether two prompts ask the same thing, where their words alone cannot show it.
///
/// A judge sees only the nearest cached prompt, and never one that differs in a number, a symbol, a quotation,
/// a negation or a direction. Its verdicts are cached.
///
/// ```
/// use cache_semantic::{Error, Judge};
///
/// struct SmallModel;
/// # async fn complete(_: &str) -> std::io::Result<String> { Ok("yes".into()) }
///
/// impl Judge for SmallModel {
///     fn id(&self) -> &str {
///         "small-1"
///     }
///
///     async fn is_same(&self, cached: &str, asked: &str) -> Result<bool, Error> {
///         let question = format!("Does one answer serve both {cached:?} and {asked:?}? Say yes or no.");
///         let reply = complete(&question).await.map_err(|error| Error::Judge(error.kind().to_string()))?;
///         Ok(reply.trim().eq_ignore_ascii_case("yes"))
///     }
/// }
/// ```
pub trait Judge: Send + Sync + 'static {
    /// Names the judge. Verdicts are kept under this id, so it has to change whenever the judge does.
    fn id(&self) -> &str;

    /// Whether the answer to the `cached` prompt is right for the `asked` one. After an error, the model is asked.
    fn is_same(
        &self,
        cached: &str,
        asked: &str,
    ) -> impl Future<Output = Result<bool, Error>> + Send;
}

/// A [`Judge`] as a trait object, so that the cache's type need not name it.
pub(crate) trait AnyJudge: Send + Sync {
    fn name(&self) -> &str;
    fn verdict<'a>(&'a self, cached: &'a str, asked: &'a str)
    -> BoxFuture<'a, Result<bool, Error>>;
}

impl<J: Judge> AnyJudge for J {
    fn name(&self) -> &str {
        self.id()
    }

    fn verdict<'a>(
        &'a self,
        cached: &'a str,
        asked: &'a str,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(self.is_same(cached, asked))
    }
}
