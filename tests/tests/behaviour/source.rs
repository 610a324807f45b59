//! What the tests cache: one row, whose reads are counted and can be stopped halfway.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cache_runtime::{Cluster, cacheable, evicts};
use cache_tests::eventually;
use futures_util::future::join_all;
use tokio::sync::watch;

#[derive(Cluster, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Project(pub u64);

#[derive(Cluster)]
pub struct Tenant<'a>(pub &'a str);

#[derive(Cluster)]
pub struct Catalog;

#[derive(Default)]
pub struct Source {
    revision: AtomicU64,
    reads: AtomicU64,
    /// Reads with numbers in this range have seen the row, and do not return yet.
    stalled: watch::Sender<std::ops::Range<u64>>,
}

impl Source {
    pub async fn read(&self) -> u64 {
        let revision = self.revision.load(SeqCst);
        let number = self.reads.fetch_add(1, SeqCst);
        let mut stalled = self.stalled.subscribe();
        let _ = stalled.wait_for(|range| !range.contains(&number)).await;
        revision
    }

    /// Changes the row, and evicts nothing.
    pub fn write(&self) -> u64 {
        self.revision.fetch_add(1, SeqCst) + 1
    }

    pub fn version(&self) -> u64 {
        self.revision.load(SeqCst)
    }

    pub fn reads(&self) -> u64 {
        self.reads.load(SeqCst)
    }

    /// Stalls the next `count` reads until `resume`.
    pub fn stall(&self, count: u64) {
        self.stalled
            .send_replace(self.reads()..self.reads() + count);
    }

    pub fn resume(&self) {
        self.stall(0);
    }

    /// Polls `call` until the row has been read `reads` times in all.
    pub async fn drive(&self, call: &mut (impl Future + Unpin), reads: u64) {
        tokio::select! {
            _ = call => panic!("it returned after {} of {reads} reads", self.reads()),
            () = eventually("the row is read", async || self.reads() >= reads) => {}
        }
    }

    /// Whether `call` returned without reading the row.
    pub async fn is_hit(&self, call: impl Future) -> bool {
        let before = self.reads();
        call.await;
        self.reads() == before
    }

    /// Whether `call` misses, and then hits.
    pub async fn caches<F: Future>(&self, call: impl Fn() -> F) -> bool {
        assert!(!self.is_hit(call()).await, "it was cached already");
        self.is_hit(call()).await
    }

    /// Caches projects 0 to 9, runs `write`, and returns those that it evicted.
    pub async fn evicted_by(&self, write: impl Future) -> Vec<u64> {
        join_all((0..10).map(|id| self.detail(id))).await;
        write.await;
        let mut evicted = Vec::new();
        for id in 0..10 {
            if !self.is_hit(self.detail(id)).await {
                evicted.push(id);
            }
        }
        evicted
    }

    #[cacheable(cluster = Project(id), ttl = "1h", wait = "1m", skip(self))]
    pub async fn detail(&self, id: u64) -> u64 {
        self.read().await
    }

    #[cacheable(cluster = Catalog, ttl = "1h", skip(self))]
    pub async fn list(&self) -> u64 {
        self.read().await
    }

    #[cacheable(cluster = Tenant(name), ttl = "1h", skip(self))]
    pub async fn tenant(&self, name: &str) -> u64 {
        self.read().await
    }

    #[cacheable(cluster = (Project(id), Catalog), ttl = std::time::Duration::from_millis(millis), early = false, skip(self))]
    pub async fn page(&self, id: u64, page: u64, millis: u64) -> u64 {
        self.read().await
    }

    #[evicts(Project(id))]
    pub async fn rename(&self, id: u64) -> u64 {
        self.write()
    }
}

pub const HOUR: u64 = 3_600_000;
