/// Why a model could not be loaded or asked, a request could not be read, or a matcher could not be calibrated.
///
/// [`SemanticCache::ask`](crate::SemanticCache::ask) never returns one: there a fault is a miss.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A model's files are missing, damaged or of a kind that is not supported.
    #[error("cannot load {what}: {cause}")]
    Load {
        /// The model, file or address.
        what: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The embedder failed. The message must not quote the text, because it is logged.
    #[error("cannot embed the prompt: {0}")]
    Embed(String),
    /// The judge failed. The message must not quote the prompts, because it is logged.
    #[error("cannot judge the prompts: {0}")]
    Judge(String),
    /// A chat request is not in the form of OpenAI's API.
    #[error("cannot read the chat request: {0}")]
    Request(String),
    /// The labelled pairs cannot support the error rate that was asked for.
    #[error("cannot calibrate: {0}")]
    Calibrate(String),
}
