//! Calls while Redis is away.

use std::time::Duration;

use cache_runtime::Error;
use cache_tests::{Proxy, Redis, eventually};
use futures_util::future::join_all;

use crate::log::Log;
use crate::service::{DEADLINE, RECOVERY, Service, builder, timed};

/// Calls stop paying, a write's eviction waits, and all is well again soon after the fault ends.
async fn ride_out(log: Log, fault: fn(&Proxy), end: fn(&Proxy)) {
    let redis = Redis::with(&["requirepass hunter2"]);
    let proxy = Proxy::start(redis.port());
    let url = proxy.url().replace("//", "//:hunter2@");
    let service = Service::connect(log.builder(&url).timeout(DEADLINE)).await;
    let direct = builder(&redis.url_as("", "hunter2")).namespace(log.0);
    let other = service.peer(direct).await;
    service.warm(1).await;
    other.warm(1).await;

    fault(&proxy);
    service.until_calls_stop_paying().await;
    let (version, took) = timed(service.write(1)).await;
    assert!(took < DEADLINE, "a write took {took:?}");
    end(&proxy);
    let recover = async {
        service.until_delivered().await;
        service.warm(2).await;
        service.share_with(&other).await;
    };
    let ((), took) = timed(recover).await;
    assert!(took < RECOVERY, "recovering took {took:?}");
    eventually("the write is seen", || async {
        other.read(1).await == version
    })
    .await;

    log.until("Redis is back").await;
    assert_eq!(log.lines("WARN").len(), 1, "{:#?}", log.lines(""));
    assert_eq!(log.lines("hunter2"), [""; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_redis_that_drops_connections_is_one_short_delay_and_one_warning() {
    ride_out(Log("dropping"), Proxy::refuse, Proxy::heal).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_redis_that_accepts_connections_and_hangs_is_one_short_delay_and_one_warning() {
    ride_out(Log("hanging"), Proxy::stall, Proxy::heal).await;
}

/// It has no connection of its own, so every request goes through the cache's thread.
#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_current_thread_runtime_rides_out_a_hanging_redis_too() {
    ride_out(Log("single"), Proxy::stall, Proxy::heal).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_redis_slower_than_the_deadline_is_one_short_delay_and_one_warning() {
    let slow = |proxy: &Proxy| proxy.delay(DEADLINE * 11 / 20);
    ride_out(Log("crawling"), slow, Proxy::heal).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn all_the_commands_of_a_call_share_one_deadline() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let deadline = Duration::from_secs(1);
    let service = Service::connect(builder(&proxy.url()).timeout(deadline)).await;
    service.warm(1).await;
    // Each of a miss's three round trips would fit in it.
    proxy.delay(deadline * 2 / 5);
    let (_, took) = timed(service.read(2)).await;
    assert!((deadline..deadline * 2).contains(&took), "{took:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_lazy_cache_starts_without_redis_and_joins_when_it_comes() {
    let mut redis = Redis::start();
    redis.stop();
    let log = Log("starting");
    let builder = log.builder(&redis.url()).timeout(DEADLINE);
    let error = builder.clone().connect().await.unwrap_err();
    assert!(matches!(error, Error::Unreachable(_)), "{error}");

    let service = Service::new(builder.connect_lazy().unwrap());
    assert_eq!(service.read(1).await, 0);
    let version = service.write(1).await;
    assert_eq!(service.read(1).await, version);
    redis.restart();
    let ((), took) = timed(service.warm(1)).await;
    assert!(took < RECOVERY, "joining took {took:?}");
    assert_eq!(service.cache.stats().retry_depth, 0);
    log.until("Redis is back").await;
    assert_eq!(log.lines("WARN").len(), 1, "{:#?}", log.lines(""));
}

/// Makes these calls at once, and returns how many bodies ran while none could finish.
async fn stampede(service: &Service, ids: impl Iterator<Item = u64>, expected: u64) -> u64 {
    let (closed, before) = (service.database.gate.write().await, service.loads());
    let count = async {
        let have_begun = || async { service.loads() - before >= expected };
        eventually("the loads have begun", have_begun).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        drop(closed);
        service.loads() - before
    };
    tokio::join!(join_all(ids.map(|id| service.read(id))), count).1
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_database_is_spared_a_stampede_while_redis_is_away() {
    let mut redis = Redis::start();
    let service = Service::connect(builder(&redis.url()).max_loads(4)).await;
    service.warm(0).await;
    redis.stop();
    eventually("the lease ends", || async { !service.cache.stats().leased }).await;

    let before = service.loads();
    assert_eq!(stampede(&service, [1; 200].into_iter(), 1).await, 1);
    // Nothing can vouch for the first load, so those who came after it began share a second.
    assert!(
        service.loads() - before <= 2,
        "{}",
        service.loads() - before
    );
    assert_eq!(stampede(&service, 100..300, 4).await, 4);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn offline_serves_from_memory_for_its_time_and_not_past_an_own_write() {
    let mut redis = Redis::start();
    let service = Service::connect(builder(&redis.url()).timeout(DEADLINE)).await;
    service.warm(1).await;
    service.read_offline(1).await;
    service.read_offline(2).await;
    redis.stop();
    eventually("the lease ends", || async { !service.cache.stats().leased }).await;

    let version = service.change();
    assert_eq!(service.read(1).await, version);
    assert_eq!(service.read_offline(1).await, 0);
    assert_eq!(service.read_offline(2).await, 0);
    let version = service.write(2).await;
    assert_eq!(service.read_offline(2).await, version);
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(service.read_offline(1).await, version);
}
