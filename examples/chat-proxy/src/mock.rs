//! A stand-in for the chat completions API, which numbers its answers so that a cached one shows.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::upstream::Failure;

/// The only model that the mock knows.
pub const MODEL: &str = "mock";

/// Starts the mock on a free loopback port, and returns its base URL.
pub async fn start() -> std::io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let routes = Router::new()
        .route("/v1/chat/completions", post(complete))
        .with_state(Arc::default());
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(url)
}

/// Each word counts as a token, so `max_tokens` below three cuts the answer off.
async fn complete(State(calls): State<Arc<AtomicU64>>, Json(request): Json<Value>) -> Response {
    if request["model"] != MODEL {
        let message = format!("the only model is {MODEL:?}");
        return Failure::new(StatusCode::NOT_FOUND, message).into_response();
    }
    let text = format!("Answer number {}.", calls.fetch_add(1, Relaxed) + 1);
    let limit = request["max_tokens"].as_u64().unwrap_or(u64::MAX);
    let words: Vec<_> = text.split_inclusive(' ').take(limit as usize).collect();
    let reason = if words.concat() == text {
        "stop"
    } else {
        "length"
    };
    let reply = |object, choice| json!({"id": "mock", "object": object, "model": MODEL, "choices": [choice]});
    if request["stream"] != true {
        let message = json!({"role": "assistant", "content": words.concat()});
        let choice = json!({"index": 0, "message": message, "finish_reason": reason});
        return Json(reply("chat.completion", choice)).into_response();
    }
    let choices = words
        .iter()
        .map(|word| json!({"index": 0, "delta": {"content": word}}))
        .chain([json!({"index": 0, "delta": {}, "finish_reason": reason})]);
    let chunks = choices.map(|choice| reply("chat.completion.chunk", choice));
    crate::events(stream::iter(chunks.collect::<Vec<_>>()).map(Ok))
}
