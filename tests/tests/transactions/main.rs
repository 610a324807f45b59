//! Writes in transactions, and strict clusters, on a database of one row.
//! `cache-postgres` has the tests that need a real database.

mod backstop;
mod deferred;
mod holds;
mod outcomes;
mod request;
mod strict;
mod unfinished;
mod unwatched;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::{Cache, Cluster, Unavailable, cacheable, evicts};
use cache_tests::{PATIENCE, eventually};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

#[derive(Cluster)]
struct Project;

#[derive(Cluster)]
#[cluster(strict)]
struct Grants;

#[derive(Clone, Default)]
struct Row(Arc<AtomicU64>);

impl Row {
    fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    fn set(&self, value: u64) {
        self.0.store(value, SeqCst);
    }

    fn begin(&self) -> Transaction {
        Transaction {
            row: self.clone(),
            value: self.get(),
        }
    }
}

/// Dropping it rolls it back.
struct Transaction {
    row: Row,
    value: u64,
}

impl Transaction {
    fn commit(self) {
        self.row.set(self.value);
    }
}

/// One process's view of the row.
#[derive(Clone)]
struct Service {
    cache: Cache,
    row: Row,
}

impl Service {
    fn in_memory() -> Self {
        Self::on(&Cache::memory())
    }

    fn on(cache: &Cache) -> Self {
        Self {
            cache: cache.clone(),
            row: Row::default(),
        }
    }

    async fn on_redis(url: &str, row: &Row) -> Self {
        Self::with_timeout(url, row, PATIENCE).await
    }

    async fn with_timeout(url: &str, row: &Row, timeout: Duration) -> Self {
        let cache = Cache::builder().namespace("test").redis(url);
        Self {
            cache: cache.timeout(timeout).connect().await.unwrap(),
            row: row.clone(),
        }
    }

    /// Two services that share only Redis and the row.
    async fn pair(url: &str) -> (Self, Self) {
        let row = Row::default();
        tokio::join!(Self::on_redis(url, &row), Self::on_redis(url, &row))
    }

    #[cacheable(cluster = Project, ttl = "1h", skip(self), cache = self.cache)]
    async fn project(&self) -> u64 {
        self.row.get()
    }

    #[cacheable(cluster = Grants, ttl = "1h", skip(self), cache = self.cache)]
    async fn grants(&self) -> u64 {
        self.row.get()
    }

    #[evicts(Project, cache = self.cache)]
    async fn update(&self, tx: &mut Transaction, value: u64) {
        tx.value = value;
    }

    /// A write whose transaction no argument shows. The caller sets the row when it commits.
    #[evicts(Project, cache = self.cache)]
    async fn update_unseen(&self) {}

    #[evicts(Grants, cache = self.cache)]
    async fn with_grants(&self, body: impl Future<Output = ()>) -> Result<(), Unavailable> {
        body.await;
        Ok(())
    }

    /// Returns once a strict write is inside its body, where it stays until it is told to finish.
    async fn start_strict_write(&self) -> OpenWrite {
        let (service, (started, has_started)) = (self.clone(), oneshot::channel());
        let (finish, mut finished) = mpsc::channel(1);
        let task = tokio::spawn(async move {
            let body = async {
                started.send(()).unwrap();
                finished.recv().await;
            };
            service.with_grants(body).await.unwrap();
        });
        has_started.await.unwrap();
        OpenWrite { finish, task }
    }

    /// Whether a second call in a row leaves its body alone.
    async fn hits<F: Future>(&self, read: impl Fn() -> F) -> bool {
        read().await;
        let hits = || self.cache.stats().memory_hits + self.cache.stats().redis_hits;
        let before = hits();
        read().await;
        hits() > before
    }

    async fn cache_project(&self) {
        eventually("the project is cached", || self.hits(|| self.project())).await;
    }

    async fn cache_grants(&self) {
        eventually("the grants are cached", || self.hits(|| self.grants())).await;
    }
}

struct OpenWrite {
    finish: mpsc::Sender<()>,
    task: JoinHandle<()>,
}

impl OpenWrite {
    async fn finish(self) {
        self.finish.send(()).await.unwrap();
        self.task.await.unwrap();
    }
}

/// Runs a future in another task, and so outside the caller's scopes.
async fn elsewhere<F: Future<Output: Send> + Send + 'static>(
    service: &Service,
    task: impl FnOnce(Service) -> F,
) -> F::Output {
    tokio::spawn(task(service.clone())).await.unwrap()
}
