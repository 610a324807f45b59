use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use reqwest::Url;
use serde::Deserialize;

use super::Embedder;
use crate::{Error, http};

/// Far above the JSON of the longest vector that the cache accepts.
const MAX_REPLY: usize = 1 << 20;

/// Room for the tokens that a model puts around a text.
const SPECIAL_TOKENS: usize = 4;

/// An endpoint that speaks OpenAI's embeddings protocol.
///
/// After a 429 it sends nothing for as long as the endpoint asks, up to a minute, and prompts match only exactly.
///
/// ```no_run
/// let embedder = cache_semantic::OpenAi::new("https://api.openai.com/v1", "text-embedding-3-small", 8191)?
///     .api_key("sk-...");
/// # Ok::<(), cache_semantic::Error>(())
/// ```
#[derive(Clone)]
pub struct OpenAi {
    client: reqwest::Client,
    url: Url,
    model: String,
    id: String,
    window: usize,
    api_key: Option<String>,
    backoff: Arc<Mutex<Option<Backoff>>>,
}

/// The pause that follows a 429.
#[derive(Clone, Copy)]
struct Backoff {
    until: Instant,
    /// How many pauses have followed each other without a success between them.
    in_a_row: u32,
}

impl OpenAi {
    /// Embeds with `model` at `base_url`, which is the address up to but without `/embeddings`.
    ///
    /// `window` is the number of tokens that the model reads. Some servers drop the rest without saying so, and
    /// their tokenizer is not known here, so a prompt is sent only if it would fit at one token per byte.
    pub fn new(base_url: &str, model: &str, window: usize) -> Result<Self, Error> {
        let invalid = || Error::Load {
            what: "the embeddings endpoint".into(),
            cause: "its address has to be a URL such as https://api.openai.com/v1".into(),
        };
        let mut url = Url::parse(base_url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(invalid)?;
        url.path_segments_mut()
            .map_err(|()| invalid())?
            .pop_if_empty()
            .push("embeddings");
        // Two servers may give one name to different models.
        let id = format!(
            "{}{} {model}",
            url.origin().ascii_serialization(),
            url.path()
        );
        Ok(Self {
            client: http::client(&url)?,
            url,
            model: model.into(),
            id,
            window,
            api_key: None,
            backoff: Arc::default(),
        })
    }

    /// Sends `key` as a bearer token.
    #[must_use]
    pub fn api_key(mut self, key: &str) -> Self {
        self.api_key = Some(key.trim().into());
        self
    }

    async fn post(&self, text: &str) -> Result<Vec<u8>, String> {
        let earlier = *self.backoff.lock();
        if earlier.is_some_and(|backoff| Instant::now() < backoff.until) {
            return Err("the endpoint answered 429, and is left alone for a while".into());
        }
        let mut request = self
            .client
            .post(self.url.clone())
            .json(&serde_json::json!({ "model": self.model, "input": text }));
        if let Some(key) = &self.api_key {
            request = request.bearer_auth(key);
        }
        let mut response = request.send().await.map_err(http::describe)?;
        let in_a_row = earlier.map_or(0, |backoff| backoff.in_a_row);
        if let Some(pause) = http::backoff(&response, in_a_row) {
            *self.backoff.lock() = Some(Backoff {
                until: Instant::now() + pause,
                in_a_row: in_a_row.saturating_add(1),
            });
        } else if earlier.is_some() {
            *self.backoff.lock() = None;
        }
        if !response.status().is_success() {
            // The body is left out: servers quote the prompt and the key in it.
            return Err(format!("the endpoint answered {}", response.status()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(http::describe)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY {
                return Err(format!(
                    "the endpoint's reply is longer than {MAX_REPLY} bytes"
                ));
            }
        }
        Ok(body)
    }
}

#[derive(Deserialize)]
struct Reply {
    data: [Item; 1],
}

#[derive(Deserialize)]
struct Item {
    embedding: Vec<f32>,
}

impl Embedder for OpenAi {
    fn id(&self) -> &str {
        &self.id
    }

    async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, Error> {
        if text.len() + SPECIAL_TOKENS > self.window {
            return Ok(None);
        }
        let body = self.post(text).await.map_err(Error::Embed)?;
        let Reply { data: [item] } = serde_json::from_slice(&body).map_err(|_| {
            Error::Embed(
                "the endpoint's reply has no array of numbers at `data[0].embedding`".into(),
            )
        })?;
        Ok(Some(item.embedding))
    }
}

impl fmt::Debug for OpenAi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenAi").field(&self.id).finish()
    }
}
