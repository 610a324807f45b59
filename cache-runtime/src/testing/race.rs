//! Finding a write that evicts before its commit, by reading at the worst moment.

use std::fmt::Debug;
use std::time::Duration;

use tokio::sync::mpsc;

use super::TestCache;
use crate::backend::Change;
use crate::cluster::TagSet;
use crate::{Tag, worker};

/// A read that takes longer is taken to be waiting for the paused write's locks.
const READ_LIMIT: Duration = Duration::from_secs(2);

impl TestCache {
    /// Asserts that a write leaves nothing stale, even if another request reads right after each
    /// of its evictions. That fails if an eviction is missing, or comes before the commit.
    ///
    /// `write` is a whole operation, with its commit. Both it and `read` run in this cache's scope,
    /// and may be requests to a server that uses this cache. It leaves the cache empty.
    ///
    /// ```should_panic
    /// use cache_runtime::{Cluster, cacheable, evicts, testing::TestCache};
    /// # use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    /// # static ROW: AtomicU64 = AtomicU64::new(0);
    /// # struct UnitOfWork;
    /// # impl UnitOfWork { async fn commit(self) { ROW.store(1, SeqCst) } }
    ///
    /// #[derive(Cluster)]
    /// struct Stock;
    ///
    /// #[cacheable(cluster = Stock, ttl = "5m")]
    /// async fn stock() -> u64 { ROW.load(SeqCst) }
    ///
    /// impl UnitOfWork {
    ///     #[evicts(Stock)]
    ///     async fn restock(&mut self) {}
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let write = async {
    ///     let mut work = UnitOfWork;
    ///     work.restock().await;
    ///     work.commit().await; // Too late: this needs `deferred` or a request scope.
    /// };
    /// TestCache::new().assert_fresh_after(write, stock).await;
    /// # }
    /// ```
    pub async fn assert_fresh_after<W, R>(&self, write: W, read: impl Fn() -> R) -> W::Output
    where
        W: Future,
        R: Future<Output: PartialEq + Debug>,
    {
        let (core, read) = (&self.cache.0, || self.scope(read()));
        read().await;
        let (pauses, mut paused) = mpsc::channel(1);
        *core.races.0.lock() = Some(pauses);
        let race = async {
            while let Some(resume) = paused.recv().await {
                let _ = worker::timeout(READ_LIMIT, read()).await;
                let _ = resume.send(());
            }
        };
        let write = async {
            let output = self.scope(write).await;
            *core.races.0.lock() = None;
            output
        };
        let (output, ()) = tokio::join!(write, race);
        let served = read().await;
        core.submit(Change::Evict(&TagSet::of(Tag::everything())));
        let fresh = read().await;
        assert!(
            served == fresh,
            "the write left a stale value: it lacks an `#[evicts]`, or evicts before its commit \
             and needs `deferred` or a request scope\n  served: {served:?}\n   fresh: {fresh:?}"
        );
        output
    }
}
