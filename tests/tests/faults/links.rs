//! A reader whose link to Redis fails while another process writes.

use cache_runtime::cacheable;
use cache_tests::{Proxy, Redis, eventually};

use crate::service::{DEADLINE, Service, builder};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_reader_that_misses_an_eviction_serves_nothing_old_during_or_after() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let writer = Service::connect(builder(&redis.url())).await;
    let reader = writer.peer(builder(&proxy.url()).timeout(DEADLINE)).await;
    type Fault = fn(&Proxy);
    let faults: [(&str, Fault); 6] = [
        ("cut", Proxy::cut),
        ("subscription cut", Proxy::cut_subscribers),
        ("subscription stalled", Proxy::stall_subscribers),
        ("refused", Proxy::refuse),
        ("stalled", Proxy::stall),
        ("replies stalled", Proxy::stall_replies),
    ];
    for (name, fault) in faults {
        // The second row is not read during the fault, so its old entry is still there afterwards.
        reader.warm(1).await;
        reader.warm(2).await;
        fault(&proxy);
        let version = writer.write(1).await;
        assert_eq!(reader.read(1).await, version, "during: {name}");
        let version = writer.write(2).await;
        proxy.heal();
        reader.warm(3).await;
        assert_eq!(reader.read(2).await, version, "after: {name}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_reply_that_an_eviction_overtakes_is_not_kept() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let writer = Service::connect(builder(&redis.url())).await;
    let reader = writer.peer(builder(&proxy.url())).await;
    reader.warm(0).await;
    writer.read(1).await;

    proxy.stall_replies();
    let reads = redis.info("cmdstat_mget");
    let overtake = async {
        let has_replied = || async { redis.info("cmdstat_mget") != reads };
        eventually("the old entry is on its way", has_replied).await;
        let version = writer.write(1).await;
        proxy.heal();
        version
    };
    let (_, version) = tokio::join!(reader.read(1), overtake);
    assert_eq!(reader.read(1).await, version);
    reader.warm(0).await;
    assert_eq!(reader.read(1).await, version);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn an_eviction_reconnects_and_resends_before_it_counts_as_failed() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let writer = Service::connect(builder(&proxy.url())).await;
    let reader = writer.peer(builder(&redis.url())).await;
    reader.warm(1).await;

    proxy.stall();
    let sent = proxy.requests_of("EVALSHA");
    let lose_it = async {
        let is_sent = || async { proxy.requests_of("EVALSHA") > sent };
        eventually("the eviction is on its way", is_sent).await;
        proxy.cut();
        proxy.heal();
    };
    let (version, ()) = tokio::join!(writer.write(1), lose_it);
    assert_eq!(reader.read(1).await, version);
    assert_eq!(writer.cache.stats().failed_evictions, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_subscription_that_is_cut_or_hangs_is_replaced() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let service = Service::connect(builder(&proxy.url())).await;
    service.warm(1).await;
    for fault in [Proxy::cut_subscribers, Proxy::stall_subscribers] {
        let listeners = || redis.query::<(String, u64)>(&["PUBSUB", "NUMSUB", "shop:control"]);
        eventually("it listens", || async { listeners().1 == 1 }).await;
        let before = proxy.requests_of("SUBSCRIBE");
        fault(&proxy);
        let is_replaced = || async { proxy.requests_of("SUBSCRIBE") > before };
        eventually("it subscribes again", is_replaced).await;
    }
}

#[cacheable(cluster = none, ttl = "1h", skip(service), cache = service.cache)]
async fn large(service: &Service) -> (u64, String) {
    (service.change(), "x".repeat(4 << 20))
}

/// The client library has a limit of its own, of half a second for each reply.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_longer_deadline_lets_a_large_value_cross_a_slow_link() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let near = Service::connect(builder(&redis.url())).await;
    let far = near.peer(builder(&proxy.url())).await;
    let value = large(&near).await;
    proxy.delay(DEADLINE * 3 / 5);
    assert!(large(&far).await == value);
}
