//! A writer dies between its commit and its eviction.

use std::time::Duration;

use cache_runtime::evicts;
use cache_tests::{Cluster, Process, Redis, Role, eventually};

use crate::service::{Row, Service, builder, control_key};

#[evicts(Row(1), on = ok, cache = service.cache)]
async fn write_while(service: &Service, body: impl Future<Output = ()>) -> Result<(), ()> {
    body.await;
    Ok(())
}

/// The child dies as soon as its body begins, with no chance to send anything more.
async fn is_child() -> bool {
    let Some(role) = Role::current() else {
        return false;
    };
    let service = Service::connect(builder(&role.name)).await;
    let die = async {
        let signal = nix::sys::signal::Signal::SIGKILL;
        nix::sys::signal::raise(signal).unwrap();
    };
    write_while(&service, die).await.is_ok()
}

async fn outlive_a_writer(url: &str, redis: &Redis) {
    let reader = Service::connect(builder(url)).await;
    reader.warm(1).await;
    let version = reader.change();
    assert!(!Process::spawn(url).finish().success());
    // The time that it may take is read from Redis, which no load on the machine can upset.
    for (intent, expiry) in intents(redis) {
        assert!(intent.ends_with(" row:1 row:?") && expiry < redis.micros() / 1000 + 2500);
    }
    let sees = || async { reader.read(1).await == version };
    eventually("the reader sees the write", sees).await;
}

fn intents(redis: &Redis) -> Vec<(String, u64)> {
    redis.query(&["ZRANGE", &control_key("intents"), "0", "-1", "WITHSCORES"])
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_intent_of_a_dead_writer_becomes_its_eviction() {
    if is_child().await {
        return;
    }
    let redis = Redis::start();
    outlive_a_writer(&redis.url(), &redis).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_intent_leaves_the_process_before_the_body_begins_in_a_cluster_too() {
    if is_child().await {
        return;
    }
    let cluster = Cluster::start();
    let owner = cluster.owner(cluster.slot(&control_key("intents")));
    outlive_a_writer(&cluster.url(), &cluster.nodes[owner]).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_long_write_keeps_its_intent_even_over_a_flush_and_ends_it() {
    let redis = Redis::start();
    let service = Service::connect(builder(&redis.url())).await;
    let body = async {
        let is_placed = || async { intents(&redis).len() == 1 };
        eventually("the intent is placed", is_placed).await;
        redis.command(&["FLUSHALL"]);
        eventually("the intent is placed again", is_placed).await;
    };
    write_while(&service, body).await.unwrap();
    eventually("it is gone", || async { intents(&redis).is_empty() }).await;

    // Had it been left to lapse, it would make a second eviction.
    tokio::time::sleep(Duration::from_millis(2100)).await;
    service.warm(1).await;
    let head: u64 = redis.query(&["HGET", &control_key("state"), "head"]);
    assert_eq!(head, 1);
}
