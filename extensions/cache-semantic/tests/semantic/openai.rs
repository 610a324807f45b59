use cache_semantic::{Embedder, OpenAi};

use crate::server::Server;
use crate::support::*;

const VECTOR: &str =
    r#"{"object": "list", "data": [{"index": 0, "embedding": [0.6, 0.8]}], "model": "small"}"#;

async fn serve(status: &str, reply: &str) -> (String, Server) {
    let server = Server::start(&[(status, reply)]).await;
    (format!("{}/v1/", server.url), server)
}

#[tokio::test]
async fn an_endpoint_gets_the_model_the_key_and_the_prompt() {
    let (url, mut server) = serve("200 OK", VECTOR).await;
    let app = App::new(OpenAi::new(&url, "small", 512).unwrap().api_key("secret\n"));
    assert!(app.matches(PROMPT, REPHRASED).await);
    let (head, body) = server.requests.recv().await.unwrap();
    assert!(
        head.starts_with("POST /v1/embeddings ")
            && head.contains("authorization: Bearer secret\r\n"),
        "{head}"
    );
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&body).unwrap(),
        serde_json::json!({ "model": "small", "input": PROMPT })
    );
}

#[tokio::test]
async fn a_prompt_that_might_not_fit_the_window_is_not_sent() {
    let (url, mut server) = serve("200 OK", VECTOR).await;
    assert!(
        !App::new(OpenAi::new(&url, "small", 16).unwrap())
            .matches(PROMPT, REPHRASED)
            .await
    );
    assert!(server.requests.try_recv().is_err());
}

#[tokio::test]
async fn a_bad_reply_is_an_error_that_quotes_neither_prompt_nor_key() {
    let quoting = format!(r#"{{"data": "{PROMPT} secret"}}"#);
    for (status, reply, reason) in [
        ("401 No", quoting.clone(), "401"),
        ("200 OK", quoting, "data[0].embedding"),
        ("200 OK", " ".repeat(2 << 20), "longer than"),
    ] {
        let (url, _) = serve(status, &reply).await;
        let embedder = OpenAi::new(&format!("{url}?key=secret"), "small", 512)
            .unwrap()
            .api_key("secret");
        let error = format!("{} {embedder:?}", embedder.embed(PROMPT).await.unwrap_err());
        assert!(
            error.contains(reason) && !error.contains("secret") && !error.contains(PROMPT),
            "{error}"
        );
    }
}

#[tokio::test]
async fn an_endpoint_that_answers_429_is_left_alone_for_as_long_as_it_asks() {
    for (seconds, requests) in [(60, 1), (0, 3)] {
        let status = format!("429 Busy\r\nretry-after: {seconds}");
        let server = Server::start(&[(&status, ""), ("200 OK", VECTOR)]).await;
        let app = App::new(OpenAi::new(&server.url, "small", 512).unwrap());
        app.ask(Tenant(1), "Where is my order?", "answer").await;
        assert_eq!(app.matches(PROMPT, REPHRASED).await, seconds == 0);
        assert_eq!(server.requests.len(), requests);
    }
}

/// Without a feature that chooses a provider, the error names that feature.
#[test]
fn an_https_address_needs_a_chosen_tls_provider_and_installs_none() {
    let embedder = OpenAi::new("https://localhost/v1", "small", 512);
    match cfg!(feature = "tls-ring") {
        true => assert!(embedder.is_ok()),
        false => assert!(embedder.unwrap_err().to_string().contains("tls-ring")),
    }
    #[cfg(feature = "tls")]
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}

#[test]
fn an_address_that_is_no_url_is_refused() {
    assert!(
        OpenAi::new("localhost:8080/v1", "small", 512)
            .unwrap_err()
            .to_string()
            .contains("has to be a URL")
    );
}
