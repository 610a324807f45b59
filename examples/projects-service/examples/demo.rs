//! The service with its own Redis and Postgres, which go when it ends. `scripts/demo` runs this.

use anyhow::Context;
use cache_runtime::Cache;
use cache_tests::{Postgres, Redis};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let port = std::env::args()
        .nth(1)
        .map_or(Ok(3000), |port| port.parse());
    let port: u16 = port.context("expected a port, or 0 for any that is free")?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;

    let (redis, postgres) = (Redis::start(), Postgres::start());
    projects_service::set_up(&postgres.url()).await?;
    let cache = Cache::builder().namespace("projects").redis(redis.url());
    let app = projects_service::start(&postgres.url(), cache.connect().await?).await?;

    let address = listener.local_addr()?;
    println!("DATABASE_URL={} REDIS_URL={}", postgres.url(), redis.url());
    println!("Try: curl -H 'x-user: 1' http://{address}/workspace");
    projects_service::serve(listener, app, std::future::pending()).await
}
