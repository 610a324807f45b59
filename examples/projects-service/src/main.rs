//! One instance of the service, on servers that are already running.

use std::env;

use anyhow::{Context, bail};
use cache_runtime::Cache;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let database = env::var("DATABASE_URL").context("set DATABASE_URL to a Postgres URL")?;
    let arguments: Vec<_> = env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["set-up"] => projects_service::set_up(&database).await,
        ["serve", address] => {
            let redis = env::var("REDIS_URL").context("set REDIS_URL to a Redis URL")?;
            let cache = Cache::builder().namespace("projects").redis(redis);
            serve(address, &database, cache.connect().await?).await
        }
        ["serve", address, "--uncached"] => serve(address, &database, Cache::disabled()).await,
        _ => bail!("expected `set-up`, or `serve ADDRESS [--uncached]`"),
    }
}

async fn serve(address: &str, database: &str, cache: Cache) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    let app = projects_service::start(database, cache).await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    };
    projects_service::serve(listener, app, stop).await
}
