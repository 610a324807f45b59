//! The client of the real API.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Context;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use eventsource_stream::Eventsource;
use futures_util::{Stream, TryStreamExt, stream};
use serde_json::{Value, json};

/// The last event of a stream that ended well.
pub const DONE: &str = "[DONE]";

/// A server that speaks OpenAI's chat completions API.
#[derive(Clone)]
pub struct Upstream {
    client: reqwest::Client,
    url: reqwest::Url,
}

/// An error response in the API's JSON.
pub struct Failure(StatusCode, String);

impl Upstream {
    /// `base_url` is the address up to but without `/chat/completions`. A rustls provider has to be installed.
    pub fn new(base_url: &str) -> anyhow::Result<Self> {
        let url = format!("{}/chat/completions", base_url.trim_end_matches('/'));
        let client = reqwest::Client::builder().read_timeout(Duration::from_secs(300));
        Ok(Self {
            client: client.build()?,
            url: url.parse().context("the upstream's address is not a URL")?,
        })
    }

    pub(crate) async fn complete(
        &self,
        key: Option<&HeaderValue>,
        body: &Value,
    ) -> Result<Value, Failure> {
        Ok(self.send(key, body).await?.json().await?)
    }

    /// The stream fails if the connection ends before `[DONE]`, which keeps a cut-off answer out of the cache.
    pub(crate) async fn stream(
        &self,
        key: Option<&HeaderValue>,
        body: &Value,
    ) -> Result<impl Stream<Item = anyhow::Result<Value>> + use<>, Failure> {
        let bytes = stream::try_unfold(self.send(key, body).await?, |mut response| async {
            reqwest::Result::Ok(response.chunk().await?.map(|bytes| (bytes, response)))
        });
        let events = Box::pin(bytes.eventsource());
        Ok(stream::try_unfold(events, |mut events| async {
            let event = events.try_next().await?;
            let data = event.context("the upstream's stream was cut off")?.data;
            match data.as_str() {
                DONE => Ok(None),
                chunk => Ok(Some((serde_json::from_str(chunk)?, events))),
            }
        }))
    }

    async fn send(
        &self,
        key: Option<&HeaderValue>,
        body: &Value,
    ) -> Result<reqwest::Response, Failure> {
        let mut request = self.client.post(self.url.clone()).json(body);
        if let Some(key) = key {
            request = request.header(AUTHORIZATION, key);
        }
        let response = request.send().await?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(Failure(status, response.text().await?)),
        }
    }
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        let body = json!({"error": {"message": message.to_string()}});
        Self(status, body.to_string())
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, error.without_url())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, [(CONTENT_TYPE, "application/json")], self.1).into_response()
    }
}
