//! Runs the proxy on `LISTEN`, before the API at `UPSTREAM_URL` or else before a mock of it.

use std::env;
use std::time::Duration;

use anyhow::{Context, anyhow};
use cache_semantic::{LocalModel, SemanticCache};
use chat_proxy::{Upstream, mock, proxy};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    #[allow(
        deprecated,
        reason = "an application that wants post-quantum TLS installs aws-lc-rs instead"
    )]
    let provider = rustls::crypto::ring::default_provider();
    provider
        .install_default()
        .map_err(|_| anyhow!("a TLS provider is already installed"))?;
    let upstream = match env::var("UPSTREAM_URL") {
        Ok(url) => Upstream::new(&url)?,
        Err(_) => Upstream::new(&mock::start().await?)?,
    };
    let embedder = LocalModel::from_hub(LocalModel::ENGLISH).await?;
    let answers = SemanticCache::new(embedder, Duration::from_secs(3600));

    let address = env::var("LISTEN").unwrap_or_else(|_| "127.0.0.1:8080".into());
    let listener = TcpListener::bind(&address)
        .await
        .with_context(|| format!("cannot listen on {address}; set LISTEN"))?;
    println!(
        r#"Try this, then again with "How can I", or with "stream": true:

curl -i http://{}/v1/chat/completions -H 'Authorization: Bearer demo' --json \
  '{{"model": "{}", "messages": [{{"role": "user", "content": "How do I reset my password?"}}]}}'"#,
        listener.local_addr()?,
        mock::MODEL,
    );
    Ok(axum::serve(listener, proxy(answers, upstream)).await?)
}
