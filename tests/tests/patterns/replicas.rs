//! `replicas = N`, for caches without the memory tier.

use cache_runtime::cacheable;
use cache_tests::{Cluster, Redis, eventually};

use crate::support::{Fault, Node, Row, World, builder};

impl Node {
    #[cacheable(cluster = Row(id), ttl = "1h", replicas = 3, skip(self), cache = self.cache)]
    async fn hot(&self, id: u64) -> Result<u64, Fault> {
        self.table.get(id).await
    }
}

async fn without_memory(url: &str) -> World {
    let connect = async || builder(url).local_capacity(0).connect().await.unwrap();
    World::of(connect().await, connect().await)
}

fn copies(redis: &Redis) -> Vec<String> {
    redis.query(&["KEYS", "*:hot:*"])
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn every_node_serves_a_copy_and_one_eviction_ends_them_all() {
    let cluster = Cluster::start();
    let World { a, b, table } = without_memory(&cluster.url()).await;
    a.hot(1).await.unwrap();
    for node in &cluster.nodes {
        eventually("the node has its copy", async || copies(node).len() == 1).await;
        node.command(&["CONFIG", "RESETSTAT"]);
    }
    for _ in 0..100 {
        assert_eq!(b.hot(1).await, Ok(0));
    }
    assert!(
        cluster
            .nodes
            .iter()
            .all(|n| n.info("cmdstat_mget").is_some())
    );
    table.set(1, 5);
    a.cache.evict(Row(1)).await.unwrap();
    for _ in 0..30 {
        assert_eq!(b.hot(1).await, Ok(5));
    }
    assert_eq!(table.count(), 2);
    a.cache.evict(Row(1)).await.unwrap();
    let are_gone = || async { cluster.nodes.iter().all(|n| copies(n).is_empty()) };
    eventually("the copies are deleted", are_gone).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_copy_that_outlives_its_eviction_is_never_served() {
    let redis = Redis::start();
    let World { a, b, table } = without_memory(&redis.url()).await;
    a.hot(1).await.unwrap();
    let are_stored = async || copies(&redis).len() == 3;
    eventually("the copies are stored", are_stored).await;
    let keys = copies(&redis);
    for (value, key) in (1..).zip(&keys) {
        redis.command(&["COPY", key, "old", "REPLACE"]);
        table.set(1, value);
        a.cache.evict(Row(1)).await.unwrap();
        a.hot(1).await.unwrap();
        redis.await_stores("test");
        eventually("the copies are stored again", are_stored).await;
        redis.command(&["COPY", "old", key, "REPLACE"]);
        for _ in 0..30 {
            assert_eq!(b.hot(1).await, Ok(value));
        }
    }
}
