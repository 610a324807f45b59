//! Starting and stopping an instance.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;
use cache_postgres::Outbox;
use cache_runtime::Cache;
use cache_tower::CacheLayer;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use sqlx::PgPool;
use tokio::net::TcpListener;

use crate::domain::views;
use crate::http::{Services, routes};

/// Creates the tables and the sample data in an empty database.
pub async fn set_up(database: &str) -> anyhow::Result<()> {
    let db = connect(database).await?;
    let mut tx = db.begin().await?;
    let schema = include_str!("../sql/schema.sql");
    for sql in [schema, Outbox::MIGRATION, include_str!("../sql/sample.sql")] {
        sqlx::raw_sql(sql).execute(&mut *tx).await?;
    }
    Ok(tx.commit().await?)
}

/// Starts the background work and returns the routes. It installs `cache` and a metrics recorder,
/// so a process calls it once.
pub async fn start(database: &str, cache: Cache) -> anyhow::Result<Router> {
    let metrics = PrometheusBuilder::new().install_recorder()?;
    tokio::spawn(keep_up(metrics.clone()));
    cache.install()?;

    let db = connect(database).await?;
    let outbox = Outbox::new(db.clone());
    if cache.namespace().is_some() {
        tokio::spawn(outbox.relay(&cache)?.run());
    }
    let views = views::start(&cache, outbox.clone()).await?;

    let routes = routes().route("/metrics", get(async move || metrics.render()));
    let routes = routes.layer(CacheLayer::new());
    Ok(routes.with_state(Arc::new(Services { db, outbox, views })))
}

/// Answers requests until `stop` ends, then flushes the views and the evictions that are left.
pub async fn serve(
    listener: TcpListener,
    app: Router,
    stop: impl Future<Output = ()> + Send + 'static,
) -> anyhow::Result<()> {
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let server = axum::serve(listener, app);
    server.with_graceful_shutdown(stop).await?;
    Ok(Cache::current().shutdown().await?)
}

async fn connect(database: &str) -> anyhow::Result<PgPool> {
    let db = PgPool::connect(database).await;
    db.context("cannot connect to Postgres")
}

/// Without this, the recorder's histograms grow for as long as nothing scrapes them.
async fn keep_up(metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        metrics.run_upkeep();
    }
}
