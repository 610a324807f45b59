//! Every process loses Redis together, and writes return with their evictions queued.

use cache_tests::{Proxy, Redis, eventually};

use crate::service::{DEADLINE, Service, builder, control_key};

/// The writer's link is the last to come back, so its eviction is certain to be late.
async fn write_during_a_stall(is_reader_following: bool) {
    let redis = Redis::start();
    let (link, readers_link) = (Proxy::start(redis.port()), Proxy::start(redis.port()));
    let writer = Service::connect(builder(&link.url()).timeout(DEADLINE)).await;
    let reader = writer
        .peer(builder(&readers_link.url()).timeout(DEADLINE))
        .await;
    let first = writer.peer(builder(&redis.url())).await;
    first.warm(1).await;
    first.cache.shutdown().await.unwrap();
    if is_reader_following {
        reader.warm(1).await;
    }

    readers_link.refuse();
    link.refuse();
    reader.read(2).await;
    // Not through `#[evicts]`, whose intent would be one more line of defence.
    let version = writer.change();
    writer
        .cache
        .evict(crate::service::Row(1))
        .await
        .unwrap_err();
    tokio::time::sleep(DEADLINE / 2).await;
    readers_link.heal();
    let is_back = || async { reader.cache.stats().redis_up == Some(true) };
    eventually("the reader has Redis again", is_back).await;
    let millis = |field| redis.query::<u64>(&["HGET", &control_key("state"), field]);
    let read = reader.read(1).await;
    // A machine that is too busy to read within the grace proves nothing.
    if millis("seen") < millis("resumed") + 1000 {
        assert_eq!(read, version);
    }
    link.heal();
    writer.until_delivered().await;
    reader.warm(1).await;
    assert_eq!(reader.read(1).await, version);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn nothing_is_served_after_an_outage_until_writers_have_had_time_to_deliver() {
    write_during_a_stall(true).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn an_outage_that_no_reader_was_following_into_is_reported() {
    write_during_a_stall(false).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_namespace_that_was_only_idle_has_no_grace() {
    let redis = Redis::start();
    let first = Service::connect(builder(&redis.url())).await;
    first.warm(1).await;
    first.cache.shutdown().await.unwrap();
    tokio::time::sleep(DEADLINE * 2).await;
    let second = first.peer(builder(&redis.url())).await;
    second.read(1).await;
    assert_eq!(second.cache.stats().redis_hits, 1);
}
