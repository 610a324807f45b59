//! Real Redis, restricted as managed services restrict it.

use cache_tests::{Gateway, Host, Proxy, Redis, eventually};

use crate::service::{Row, Service, builder, epoch, exercise, refusal};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_cache_works_on_each_kind_of_host() {
    for host in Host::ALL {
        let redis = host.start();
        let gateway = Gateway::start(redis.port());
        exercise(&gateway.url()).await;

        // Calls that wait together travel together, unless their keys are in different slots.
        let service = Service::connect(builder(&gateway.url()).local_capacity(0)).await;
        let read_all = || futures_util::future::join_all((0..50).map(|id| service.read(id)));
        eventually("every row is found in Redis", || async {
            let before = service.cache.stats().redis_hits;
            read_all().await;
            service.cache.stats().redis_hits == before + 50
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_cache_works_without_dangerous_commands_and_with_commands_renamed_away() {
    let redis = Redis::start();
    exercise(&redis.add_user("app", "secret", "~* &* +@all -@dangerous")).await;
    exercise(&Redis::with(&["rename-command INFO \"\"", "rename-command TIME \"\""]).url()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_server_with_no_way_to_tell_the_time_is_refused() {
    let redis = Redis::start();
    let url = redis.add_user("app", "secret", "~* &* +@all -time -pexpiretime");
    let error = refusal(&url).await;
    assert!(error.contains("may not run TIME"), "{error}");
}

/// No connection closes, no replication id is to be had, and the new server has reached the same
/// position by other evictions.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_process_that_saw_an_eviction_notices_a_hidden_failover_that_lost_it() {
    let (primary, replica) = (Host::WithoutInfo.start(), Host::WithoutInfo.start());
    let (gateway, feed) = (Gateway::start(primary.port()), Proxy::start(primary.port()));
    replica.follow(feed.port());
    let writer = Service::connect(builder(&gateway.url())).await;
    let first = writer.peer(builder(&gateway.url())).await;
    first.warm(1).await;
    first.cache.shutdown().await.unwrap();
    let is_copied = || async { replica.query::<Vec<String>>(&["KEYS", "shop:1:*"]).len() == 1 };
    eventually("the replica has the entry", is_copied).await;
    primary.command(&["WAIT", "1", "5000"]);

    feed.stall();
    let version = writer.write(1).await;
    replica.promote();
    let lost = epoch(&replica);
    let stranger = writer.peer(builder(&replica.url())).await;
    for id in 2..5 {
        stranger.cache.evict(Row(id)).await.unwrap();
    }
    gateway.retarget(replica.port());
    assert_eq!(writer.read(1).await, version);
    assert_ne!(epoch(&replica), lost);
    assert_eq!(stranger.read(1).await, version);
}
