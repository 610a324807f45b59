//! Splits a chat request into the prompt, which is matched by meaning, and the exact part.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::completion;
use crate::Error;
use crate::call::Question;

/// These fields say how to deliver or log an answer, and do not shape it.
const DELIVERY_FIELDS: [&str; 7] = [
    "stream",
    "stream_options",
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "metadata",
    "store",
];

/// A longer line is taken to carry data, and not only a question.
const MAX_QUESTION_BYTES: usize = 400;

/// The prompt of a request that has no question to match by meaning. The exact part then holds all of it.
const NO_QUESTION: &str = "(the exact part)";

/// A request to OpenAI's chat completions API, split for the cache.
///
/// The prompt is the last message, if the user wrote it. Of a message with several lines or parts, it is only
/// the last line, and only if that ends in a question mark. Everything else has to be equal: the model, the
/// history, retrieved context, tools and parameters.
///
/// ```
/// use cache_semantic::ChatRequest;
/// use serde_json::json;
///
/// let request = ChatRequest::new(&json!({
///     "model": "large-2",
///     "messages": [{"role": "user", "content": "Context: Refunds take 5 days.\nHow do I get a refund?"}],
/// }))?;
/// assert_eq!(request.prompt(), Some("How do I get a refund?"));
/// # Ok::<(), cache_semantic::Error>(())
/// ```
#[derive(Clone)]
pub struct ChatRequest {
    prompt: Option<String>,
    exact: ExactPart,
    /// Whether the last message is the user's, and blank.
    is_blank: bool,
    choices: u64,
    streams_usage: bool,
    regenerates: bool,
}

/// A type of its own, so that no call of `ask` shares answers with a chat.
#[derive(Clone, Copy, cache_runtime::CacheKey)]
pub(super) struct ExactPart([u8; 32]);

impl ChatRequest {
    /// Reads anything that serializes to the request's JSON: a `serde_json::Value`, or a client library's type.
    ///
    /// # Errors
    /// If the JSON has no `messages`.
    pub fn new(request: &impl Serialize) -> Result<Self, Error> {
        let invalid = |cause: &str| Error::Request(cause.into());
        let mut request =
            serde_json::to_value(request).map_err(|_| invalid("it does not serialize to JSON"))?;
        let last = request
            .get_mut("messages")
            .and_then(|messages| messages.as_array_mut()?.last_mut())
            .filter(|message| message.is_object())
            .ok_or_else(|| invalid("`messages` has to be an array of one or more objects"))?;
        let (prompt, is_blank) = match user_text(last) {
            Some((text, is_whole)) => {
                let is_blank = is_whole && text.trim().is_empty();
                (take_question(text, is_whole), is_blank)
            }
            None => (None, false),
        };
        let fields = request.as_object().into_iter().flatten();
        let exact: BTreeMap<_, _> = fields
            .filter(|(name, _)| !DELIVERY_FIELDS.contains(&name.as_str()))
            .collect();
        let mut digest = blake3::Hasher::new();
        serde_json::to_writer(&mut digest, &(prompt.is_some(), exact))
            .map_err(|_| invalid("it does not serialize to JSON"))?;
        Ok(Self {
            prompt,
            exact: ExactPart(digest.finalize().into()),
            is_blank,
            choices: request["n"].as_u64().unwrap_or(1),
            streams_usage: request["stream_options"]["include_usage"] == true,
            regenerates: false,
        })
    }

    /// With `true`, the model is asked, and its answer [replaces](crate::SemanticCache::regenerate) the cached one.
    #[must_use]
    pub fn regenerate(self, regenerates: bool) -> Self {
        Self {
            regenerates,
            ..self
        }
    }

    /// The text that is matched by meaning, or `None` if the request matches only exactly.
    pub fn prompt(&self) -> Option<&str> {
        self.prompt.as_deref()
    }

    pub(super) fn question(&self) -> Question<'static, Value> {
        let stand_in = if self.is_blank { "" } else { NO_QUESTION };
        Question {
            prompt: self.prompt.clone().map_or(stand_in.into(), Into::into),
            matches_by_meaning: self.prompt.is_some(),
            regenerates: self.regenerates,
            is_fit: completion::is_fit,
        }
    }

    pub(super) fn exact(&self) -> ExactPart {
        self.exact
    }

    pub(super) fn choices(&self) -> u64 {
        self.choices
    }

    pub(super) fn streams_usage(&self) -> bool {
        self.streams_usage
    }
}

/// The text that ends a user's message, and whether the message has no other part.
fn user_text(message: &mut Value) -> Option<(&mut String, bool)> {
    if message["role"] != "user" {
        return None;
    }
    let (text, is_whole) = match message.get_mut("content")? {
        Value::Array(parts) => {
            let is_whole = parts.len() == 1;
            (parts.last_mut()?.get_mut("text")?, is_whole)
        }
        text => (text, true),
    };
    match text {
        Value::String(text) => Some((text, is_whole)),
        _ => None,
    }
}

/// Cuts the question off the end of `text`, which keeps what has to be equal.
fn take_question(text: &mut String, is_whole: bool) -> Option<String> {
    let start = text.trim_end().rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].trim();
    // After other text, a last line that asks nothing may be the end of a document.
    let is_question = (is_whole && start == 0) || line.ends_with(['?', '？']);
    (is_question && (1..=MAX_QUESTION_BYTES).contains(&line.len())).then(|| text.split_off(start))
}

/// Leaves the prompt out, so that it reaches no log.
impl fmt::Debug for ChatRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatRequest").finish_non_exhaustive()
    }
}
