//! A proxy for OpenAI's chat completions API, with a semantic cache before the model.
//!
//! Those who send the same `Authorization` header share answers, and a request without one is not cached. The
//! response's `X-Cache` header says where the answer came from, and `Cache-Control: no-cache` regenerates it.

pub mod mock;
mod upstream;

use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post};
use cache_runtime::Cluster;
use cache_semantic::{ChatRequest, SemanticCache, Source};
use futures_util::{Stream, StreamExt, stream};
use serde_json::Value;

pub use upstream::Upstream;
use upstream::{DONE, Failure};

/// The holders of one API key, named by its digest so that the key reaches neither Redis nor a log.
#[derive(Cluster)]
#[cluster(external)]
struct ApiKey(String);

/// Serves `POST /v1/chat/completions`.
pub fn proxy(answers: SemanticCache<Value>, upstream: Upstream) -> Router {
    Router::new()
        .route("/v1/chat/completions", post(complete))
        .with_state((answers, upstream))
}

async fn complete(
    State((answers, upstream)): State<(SemanticCache<Value>, Upstream)>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Result<Response, Failure> {
    let key = headers.get(AUTHORIZATION);
    let scope = key.map(|key| ApiKey(blake3::hash(key.as_bytes()).to_string()));
    let wants_new_answer = headers
        .get(CACHE_CONTROL)
        .is_some_and(|value| value == "no-cache");
    let request = ChatRequest::new(&body)
        .map_err(|error| Failure::new(StatusCode::BAD_REQUEST, error))?
        .regenerate(wants_new_answer);

    let (source, response) = if body["stream"] == true {
        let answer = answers
            .chat_stream(scope, &request, || upstream.stream(key, &body))
            .await?;
        (answer.source, events(answer.value))
    } else {
        let answer = answers
            .chat(scope, &request, || upstream.complete(key, &body))
            .await?;
        (answer.source, Json(answer.value).into_response())
    };
    let source = match source {
        Source::Exact => "exact",
        Source::Semantic { .. } => "semantic",
        Source::Miss => "miss",
    };
    Ok(([("x-cache", source)], response).into_response())
}

/// Sends the chunks as server-sent events. An error breaks the connection, so the client never sees `[DONE]`.
fn events(chunks: impl Stream<Item = anyhow::Result<Value>> + Send + 'static) -> Response {
    let data = chunks.map(|chunk| anyhow::Ok(chunk?.to_string()));
    let data = data.chain(stream::iter([Ok(DONE.to_owned())]));
    Sse::new(data.map(|data| anyhow::Ok(Event::default().data(data?)))).into_response()
}
