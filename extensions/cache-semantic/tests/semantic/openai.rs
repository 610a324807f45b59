use cache_semantic::{Embedder, OpenAi};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::support::*;

const VECTOR: &str =
    r#"{"object": "list", "data": [{"index": 0, "embedding": [0.6, 0.8]}], "model": "small"}"#;

/// A server that gives every request one reply, with its base URL and each request's head and body.
async fn serve(
    status: u16,
    reply: String,
) -> (String, mpsc::UnboundedReceiver<(String, serde_json::Value)>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1/", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        loop {
            let (mut stream, mut head) = (
                BufReader::new(listener.accept().await.unwrap().0),
                String::new(),
            );
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            let length = head
                .lines()
                .find_map(|line| line.strip_prefix("content-length: "))
                .unwrap();
            let mut body = vec![0; length.parse().unwrap()];
            stream.read_exact(&mut body).await.unwrap();
            let _ = sender.send((head, serde_json::from_slice(&body).unwrap()));
            let response = format!(
                "HTTP/1.1 {status} Status\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{reply}",
                reply.len()
            );
            let _ = stream.write_all(response.as_bytes()).await;
        }
    });
    (url, requests)
}

#[tokio::test]
async fn an_endpoint_gets_the_model_the_key_and_the_prompt() {
    let (url, mut requests) = serve(200, VECTOR.into()).await;
    let app = App::new(OpenAi::new(&url, "small", 512).unwrap().api_key("secret\n"));
    assert!(app.matches(PROMPT, REPHRASED).await);
    let (head, body) = requests.recv().await.unwrap();
    assert!(
        head.starts_with("POST /v1/embeddings ")
            && head.contains("authorization: Bearer secret\r\n"),
        "{head}"
    );
    assert_eq!(
        body,
        serde_json::json!({ "model": "small", "input": PROMPT })
    );
}

#[tokio::test]
async fn a_prompt_that_might_not_fit_the_window_is_not_sent() {
    let (url, mut requests) = serve(200, VECTOR.into()).await;
    assert!(
        !App::new(OpenAi::new(&url, "small", 16).unwrap())
            .matches(PROMPT, REPHRASED)
            .await
    );
    assert!(requests.try_recv().is_err());
}

#[tokio::test]
async fn a_bad_reply_is_an_error_that_quotes_neither_prompt_nor_key() {
    let quoting = format!(r#"{{"data": "{PROMPT} secret"}}"#);
    for (status, reply, reason) in [
        (401, quoting.clone(), "401"),
        (200, quoting, "data[0].embedding"),
        (200, " ".repeat(2 << 20), "longer than"),
    ] {
        let (url, _) = serve(status, reply).await;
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

#[test]
fn an_address_that_is_no_url_is_refused() {
    assert!(
        OpenAi::new("localhost:8080/v1", "small", 512)
            .unwrap_err()
            .to_string()
            .contains("has to be a URL")
    );
}
