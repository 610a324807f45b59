//! What a hit costs on the network.

use cache_tests::{Proxy, Redis, eventually};
use futures_util::FutureExt;

use crate::service::{Service, builder};

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn warm_hits_never_touch_the_network() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let service = Service::connect(builder(&proxy.url())).await;
    service.warm(1).await;
    // A round fails if a busy machine lets the lease lapse. What is sent renews the lease.
    eventually("1,000 hits in a row wait for nothing", || async {
        let before = proxy.requests();
        (0..1000).all(|_| service.read(1).now_or_never() == Some(0))
            && proxy.requests() - before < 5
    })
    .await;
    assert_eq!(service.loads(), 1);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_redis_hit_is_one_command() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let service = Service::connect(builder(&proxy.url()).local_capacity(0)).await;
    service.read(1).await;
    eventually("100 hits send little but 100 reads", || async {
        let (all, reads) = (proxy.requests(), proxy.requests_of("MGET"));
        for _ in 0..100 {
            service.read(1).await;
        }
        proxy.requests_of("MGET") - reads == 100 && proxy.requests() - all < 115
    })
    .await;
    assert_eq!(service.loads(), 1);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_hit_that_was_expected_to_miss_leaves_no_lock() {
    let redis = Redis::start();
    let one = Service::connect(builder(&redis.url())).await;
    let other = one.peer(builder(&redis.url())).await;
    for id in 0..4 {
        one.read(id).await;
    }
    redis.await_stores("shop");
    redis.command(&["CONFIG", "RESETSTAT"]);
    for id in 0..4 {
        other.read(id).await;
    }
    other.cache.shutdown().await.unwrap();
    assert_eq!(one.loads(), 4);
    assert!(redis.info("cmdstat_set").is_some(), "no lock was taken");
    assert_eq!(
        redis.query::<Vec<String>>(&["KEYS", "shop:lock:*"]),
        [""; 0]
    );
}
