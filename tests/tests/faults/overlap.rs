//! Many writers in one process, whose evictions leave before earlier ones have been answered.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cache_runtime::{Cache, Cluster, Unavailable, evicts};
use cache_tests::{Proxy, Redis, eventually};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::task::coop::unconstrained;

use crate::service::{Row, Service, builder, control_key};

const CROWD: u64 = 32;

#[derive(Cluster)]
#[cluster(strict)]
struct Balance;

#[evicts(Balance, in_transaction = false, cache = cache)]
async fn pay(cache: &Cache) -> Result<(), Unavailable> {
    Ok(())
}

fn head(redis: &Redis) -> u64 {
    redis.query(&["HGET", &control_key("state"), "head"])
}

/// Submits the evictions at once. The future says whether all succeeded.
fn start_evicting(cache: &Cache, count: u64) -> impl Future<Output = bool> {
    let mut all = Box::pin(join_all((0..count).map(|id| cache.evict(Row(id)))));
    assert!(unconstrained(&mut all).now_or_never().is_none());
    async { all.await.iter().all(Result::is_ok) }
}

/// Also returns the head once Redis has run an eviction, whose reply the proxy is holding.
async fn with_one_unanswered(redis: &Redis) -> (Proxy, Cache, u64) {
    let proxy = Proxy::start(redis.port());
    let service = Service::connect(builder(&proxy.url())).await;
    service.write(0).await;
    let next = head(redis) + 1;
    proxy.stall_replies();
    drop(start_evicting(&service.cache, 1));
    eventually("it has run", || async { head(redis) == next }).await;
    (proxy, service.cache, next)
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn only_a_crowd_of_evictions_leaves_before_the_last_is_answered() {
    let redis = Redis::start();
    let (proxy, cache, before) = with_one_unanswered(&redis).await;
    let few = start_evicting(&cache, 2);
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(head(&redis), before);
    let crowd = start_evicting(&cache, CROWD);
    eventually("the crowd has run", || async { head(&redis) > before }).await;
    proxy.heal();
    assert_eq!(tokio::join!(few, crowd), (true, true));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_crowd_that_has_a_hold_among_it_waits_its_turn() {
    let redis = Redis::start();
    let (proxy, cache, before) = with_one_unanswered(&redis).await;
    let mut strict = pin!(pay(&cache));
    assert!(strict.as_mut().now_or_never().is_none());
    let crowd = start_evicting(&cache, CROWD);
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(head(&redis), before);
    proxy.heal();
    let (strict, crowd) = tokio::join!(strict, crowd);
    assert!(strict.is_ok() && crowd);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn no_read_is_stale_while_a_crowd_of_writers_keeps_losing_its_connection() {
    let redis = Redis::start();
    let [near, far] = [1, 4].map(|millis| {
        let proxy = Proxy::start(redis.port());
        proxy.delay(Duration::from_millis(millis));
        proxy
    });
    let writer = Service::connect(builder(&near.url())).await;
    let reader = writer.peer(builder(&far.url())).await;
    let is_done = AtomicBool::new(false);
    let write_and_read = async |id| {
        for _ in 0..25 {
            reader.read_local(id).await;
            let version = writer.write(id).await;
            assert!(reader.read_local(id).await >= version);
        }
    };
    let cut = async {
        while !is_done.load(Relaxed) {
            tokio::time::sleep(Duration::from_millis(70)).await;
            near.cut();
        }
    };
    reader.warm(0).await;
    let crowd = async {
        join_all((0..4 * CROWD).map(write_and_read)).await;
        is_done.store(true, Relaxed);
    };
    tokio::join!(crowd, cut);
    assert!(reader.cache.stats().memory_hits > CROWD);
    assert_eq!(writer.cache.stats().failed_evictions, 0);
}
