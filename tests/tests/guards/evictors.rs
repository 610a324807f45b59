//! An eviction must not return while a reader that has not applied it may have a lease.
//!
//! These tests bound a wait from below, which no load on the machine can upset.

use std::time::{Duration, Instant};

use cache_runtime::Cache;

use crate::world::{LEASE, NAMESPACE, World, control_key};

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
            redis.command(&["PUBLISH", &channel, "a0123456789abcdef1000"]);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = assert_waits_a_lease(&world) => {}
        () = echo => {}
    }
}
