//! An eviction must not return while a reader that has not applied it may have a lease.
//!
//! These tests bound a wait from below, which no load on the machine can upset.

use std::time::{Duration, Instant};

use cache_runtime::Cache;
use cache_tests::eventually;

use crate::world::{LEASE, NAMESPACE, World, control_key, until_leased};

async fn assert_waits_a_lease(world: &World) {
    let started = Instant::now();
    world.write().await;
    let waited = started.elapsed();
    assert!(waited >= LEASE, "it returned after {waited:?}");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_eviction_waits_out_the_readers_that_redis_has_forgotten() {
    let world = World::start(Cache::builder()).await;
    world.redis.command(&["FLUSHALL"]);
    assert_waits_a_lease(&world).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_acknowledgement_of_another_epoch_does_not_end_the_wait() {
    let world = World::start(Cache::builder()).await;
    // It has applied the first eviction, and will not apply the next.
    let (redis, channel) = (&world.redis, format!("{NAMESPACE}:control"));
    redis.command(&["HSET", &control_key("rows"), "silent", "1 1"]);
    redis.command(&["ZADD", &control_key("readers"), "1", "silent"]);
    let echo = async {
        loop {
            redis.command(&["PUBLISH", &channel, "L0123456789abcdef:1000"]);
            redis.command(&["PUBLISH", &channel, "A0123456789abcdef silent"]);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = assert_waits_a_lease(&world) => {}
        () = echo => {}
    }
}

/// The reader hears nothing until the failover is over, and its lease is still running then.
#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_eviction_that_a_failover_loses_is_made_again() {
    let world = World::start(Cache::builder()).await;
    let (reader, link) = world.reader(Cache::builder()).await;
    let (redis, marks) = (&world.redis, control_key("marks"));
    let mark = || redis.query::<Option<u64>>(&["ZSCORE", &marks, "row:0"]);
    let before = mark();
    link.stall();
    let fail_over = async {
        eventually("Redis has the eviction", || async { mark() != before }).await;
        redis.command(&["DEBUG", "CHANGE-REPL-ID"]);
        link.cut();
        link.heal();
    };
    tokio::join!(world.write(), fail_over);
    until_leased(&reader, true).await;
    world.assert_fresh(&reader).await;
}
