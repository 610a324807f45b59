//! A table that tests can stall, break and watch, and two nodes that cache it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::{Builder, Cache, Cluster};
use cache_tests::{PATIENCE, Redis, eventually};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{RwLock, RwLockWriteGuard};

#[derive(Cluster)]
pub struct Row(pub u64);

#[derive(Cluster)]
pub struct Owner(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    Down,
    NotFound,
    Refused,
}

impl From<cache_runtime::Unavailable> for Fault {
    fn from(_: cache_runtime::Unavailable) -> Self {
        Self::Refused
    }
}

/// Ids below [`ROWS`] start with the value 0. The others do not exist until they are set.
#[derive(Default)]
pub struct Table {
    changed: Mutex<HashMap<u64, u64>>,
    queries: Mutex<Vec<Vec<u64>>>,
    is_down: Mutex<bool>,
    delay: Mutex<Duration>,
    gate: RwLock<()>,
}

pub const ROWS: u64 = 1_000_000;

impl Table {
    /// Reads at once, and answers when it is not stalled.
    pub async fn select(&self, ids: &[u64]) -> Result<HashMap<u64, u64>, Fault> {
        let value = |&id| {
            let changed = self.changed.lock().get(&id).copied();
            Some((id, changed.or((id < ROWS).then_some(0))?))
        };
        let (rows, is_down) = (ids.iter().filter_map(value).collect(), *self.is_down.lock());
        self.queries.lock().push(ids.to_vec());
        drop(self.gate.read().await);
        let delay = *self.delay.lock();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        if is_down { Err(Fault::Down) } else { Ok(rows) }
    }

    pub async fn find(&self, id: u64) -> Result<Option<u64>, Fault> {
        Ok(self.select(&[id]).await?.remove(&id))
    }

    pub async fn get(&self, id: u64) -> Result<u64, Fault> {
        self.find(id).await?.ok_or(Fault::NotFound)
    }

    pub fn set(&self, id: u64, value: u64) {
        self.changed.lock().insert(id, value);
    }

    pub fn set_down(&self, is_down: bool) {
        *self.is_down.lock() = is_down;
    }

    pub fn set_delay(&self, delay: Duration) {
        *self.delay.lock() = delay;
    }

    pub async fn stall(&self) -> RwLockWriteGuard<'_, ()> {
        self.gate.write().await
    }

    pub fn queries(&self) -> Vec<Vec<u64>> {
        self.queries.lock().clone()
    }

    pub fn count(&self) -> usize {
        self.queries.lock().len()
    }

    pub async fn has_had(&self, count: usize) {
        let what = format!("the table has had {count} queries");
        eventually(&what, || async { self.count() >= count }).await;
    }
}

#[derive(Clone)]
pub struct Node {
    pub cache: Cache,
    pub table: Arc<Table>,
}

/// In memory the two nodes are one cache. On Redis they share nothing else.
pub struct World {
    pub a: Node,
    pub b: Node,
    pub table: Arc<Table>,
}

pub fn builder(url: &str) -> Builder {
    Cache::builder()
        .namespace("test")
        .redis(url)
        .timeout(PATIENCE)
}

impl World {
    pub fn of(a: Cache, b: Cache) -> Self {
        let table = Arc::<Table>::default();
        let [a, b] = [a, b].map(|cache| Node {
            cache,
            table: table.clone(),
        });
        Self { a, b, table }
    }

    pub fn in_memory() -> Self {
        let cache = Cache::memory();
        Self::of(cache.clone(), cache)
    }

    pub async fn on(redis: &Redis) -> Self {
        let connect = async || builder(&redis.url()).connect().await.unwrap();
        Self::of(connect().await, connect().await)
    }
}

/// Makes a test in memory and one on Redis of each of these functions.
macro_rules! everywhere {
    ($($name:ident,)*) => {
        mod in_memory {$(
            #[tokio::test]
            async fn $name() {
                super::$name($crate::support::World::in_memory()).await;
            }
        )*}

        mod on_redis {$(
            #[tokio::test]
            #[ignore = "needs Redis: run scripts/test"]
            async fn $name() {
                let redis = cache_tests::Redis::start();
                super::$name($crate::support::World::on(&redis).await).await;
            }
        )*}
    };
}
pub(crate) use everywhere;

/// Lets at least this much of a TTL pass.
pub async fn age(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}
