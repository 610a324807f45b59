//! Running a relay or a follower until it is stopped, with its metrics and its health check.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use cache_runtime::{Cache, Stats, WorkerState};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;

use crate::exit::{interrupted, usage};

/// Without upkeep, the recorder's histograms grow for as long as nothing scrapes them.
const UPKEEP: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Monitor {
    /// Serve /metrics and /health on this address, such as 127.0.0.1:9464
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
}

impl Monitor {
    /// Ends when `work` fails, or the program is asked to stop.
    pub async fn run(
        &self,
        cache: &Cache,
        work: impl Future<Output = Result<Infallible>>,
    ) -> Result<()> {
        // An address that cannot be used must show before any work is done.
        let listener = match &self.listen {
            Some(address) => Some(bind(address.trim()).await?),
            None => None,
        };
        tokio::select! {
            biased;
            result = interrupted() => Ok(result?),
            result = serve(listener, cache.clone()) => result,
            result = work => match result? {},
        }
    }
}

async fn bind(address: &str) -> Result<TcpListener> {
    let parts = address.rsplit_once(':');
    if !parts.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok()) {
        return Err(usage(
            "--listen takes a host and a port, such as 127.0.0.1:9464, or 0.0.0.0:9464 for every \
             interface",
        ));
    }
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address:?}"))
}

async fn serve(listener: Option<TcpListener>, cache: Cache) -> Result<()> {
    let Some(listener) = listener else {
        return pending().await;
    };
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let recorder = metrics.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(UPKEEP).await;
            recorder.run_upkeep();
        }
    });
    let routes = Router::new()
        .route("/metrics", get(async move || metrics.render()))
        .route("/health", get(async move || health(&cache.stats())));
    let address = listener.local_addr()?;
    tracing::info!("serving http://{address}/metrics and /health");
    Ok(axum::serve(listener, routes).await?)
}

fn health(stats: &Stats) -> (StatusCode, &'static str) {
    let unhealthy = StatusCode::SERVICE_UNAVAILABLE;
    match stats.workers.first().map(|worker| worker.state) {
        _ if stats.redis_up == Some(false) => (unhealthy, "Redis is unreachable\n"),
        None => (unhealthy, "starting\n"),
        Some(WorkerState::Working) => (StatusCode::OK, "working\n"),
        Some(WorkerState::StandingBy) => (StatusCode::OK, "standing by\n"),
        Some(_) => (unhealthy, "failing: the log has the cause\n"),
    }
}
