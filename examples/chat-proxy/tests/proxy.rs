//! Drives the proxy over HTTP, with the mock behind it.

use std::time::Duration;

use cache_semantic::{Embedder, Error, SemanticCache};
use chat_proxy::{Upstream, mock, proxy};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const PROMPT: &str = "How do I reset my password?";
const REPHRASED: &str = "Hi, how can I reset my password please?";

/// Takes every prompt for the same, so that the tests need no model.
struct Constant;

impl Embedder for Constant {
    fn id(&self) -> &str {
        "constant"
    }

    async fn embed(&self, _: &str) -> Result<Option<Vec<f32>>, Error> {
        Ok(Some(vec![1.0]))
    }
}

#[derive(Clone)]
struct Client {
    url: String,
    headers: Vec<(&'static str, &'static str)>,
}

impl Client {
    /// The tests share the process's cache, so each uses a key of its own.
    async fn of_new_proxy(key: &'static str) -> Self {
        #[allow(deprecated, reason = "the tests make no TLS connection")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let upstream = Upstream::new(&mock::start().await.unwrap()).unwrap();
        let answers = SemanticCache::new(Constant, Duration::from_secs(3600));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, proxy(answers, upstream)).into_future());
        Self {
            url: format!("http://{address}/v1/chat/completions"),
            headers: vec![("authorization", key)],
        }
    }

    fn with(&self, headers: &[(&'static str, &'static str)]) -> Self {
        Self {
            headers: headers.into(),
            ..self.clone()
        }
    }

    async fn post(&self, body: &Value) -> reqwest::Response {
        let mut request = reqwest::Client::new().post(&self.url).json(body);
        for &(name, value) in &self.headers {
            request = request.header(name, value);
        }
        request.send().await.unwrap()
    }

    /// The answer's source and its text, as in "miss: Answer number 1.".
    async fn ask(&self, prompt: &str, mut body: Value) -> String {
        body["model"] = json!(mock::MODEL);
        body["messages"] = json!([{"role": "user", "content": prompt}]);
        let response = self.post(&body).await;
        let source = response.headers()["x-cache"].to_str().unwrap().to_owned();
        let reply = response.text().await.unwrap();
        let content = |json: &str, field: &str| {
            let json: Value = serde_json::from_str(json).unwrap();
            let content = json["choices"][0][field]["content"].as_str();
            content.unwrap_or_default().to_owned()
        };
        if body["stream"] != true {
            return format!("{source}: {}", content(&reply, "message"));
        }
        let events = reply.strip_suffix("data: [DONE]\n\n").unwrap().lines();
        let chunks = events.filter_map(|line| line.strip_prefix("data: "));
        let text: String = chunks.map(|chunk| content(chunk, "delta")).collect();
        format!("{source}: {text}")
    }
}

#[tokio::test]
async fn whole_and_streamed_requests_share_answers() {
    let client = Client::of_new_proxy("sharing").await;
    for (prompt, stream, expected) in [
        (PROMPT, true, "miss: Answer number 1."),
        (PROMPT, true, "exact: Answer number 1."),
        (REPHRASED, false, "semantic: Answer number 1."),
        ("How do I reset my PIN?", false, "miss: Answer number 2."),
        (
            "How can I reset my PIN?",
            true,
            "semantic: Answer number 2.",
        ),
    ] {
        assert_eq!(
            client.ask(prompt, json!({"stream": stream})).await,
            expected
        );
    }
}

#[tokio::test]
async fn another_key_and_no_key_get_their_own_answers() {
    let client = Client::of_new_proxy("owner").await;
    client.ask(PROMPT, json!({})).await;
    let (other, guest) = (client.with(&[("authorization", "other")]), client.with(&[]));
    assert_eq!(other.ask(PROMPT, json!({})).await, "miss: Answer number 2.");
    assert_eq!(guest.ask(PROMPT, json!({})).await, "miss: Answer number 3.");
    assert_eq!(guest.ask(PROMPT, json!({})).await, "miss: Answer number 4.");
}

#[tokio::test]
async fn a_cut_off_answer_is_passed_on_and_not_cached() {
    let client = Client::of_new_proxy("cutting").await;
    for stream in [true, false, true] {
        let body = json!({"stream": stream, "max_tokens": 1});
        assert_eq!(client.ask(PROMPT, body).await, "miss: Answer ");
    }
}

#[tokio::test]
async fn no_cache_replaces_the_answer() {
    let client = Client::of_new_proxy("again").await;
    client.ask(PROMPT, json!({})).await;
    let again = client.with(&[("authorization", "again"), ("cache-control", "no-cache")]);
    let streamed = again.ask(REPHRASED, json!({"stream": true})).await;
    assert_eq!(streamed, "miss: Answer number 2.");
    let later = client.ask(PROMPT, json!({})).await;
    assert_eq!(later, "semantic: Answer number 2.");
}

#[tokio::test]
async fn a_bad_request_gets_its_status_and_its_cause() {
    let client = Client::of_new_proxy("failing").await;
    let messages = json!([{"role": "user", "content": PROMPT}]);
    for (body, status, cause) in [
        (json!({"model": "mock"}), 400, "`messages`"),
        (
            json!({"model": "large", "messages": messages}),
            404,
            "model",
        ),
    ] {
        let response = client.post(&body).await;
        assert_eq!(response.status(), status);
        assert!(response.text().await.unwrap().contains(cause));
    }
}
