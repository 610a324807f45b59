//! How holds end: each with its own writer, and always as an eviction.

use cache_runtime::cacheable;
use cache_tests::{Process, Redis, Role, eventually};
use tokio::sync::Barrier;

use crate::{Grants, Row, Service};

const HOLDS: &str = "test:control:2:{test}:holds";

fn holds(redis: &Redis) -> Vec<String> {
    redis.query(&["ZRANGE", HOLDS, "-inf", "(+inf", "BYSCORE"])
}

/// Saves waiting 30 s.
fn age_holds(redis: &Redis) {
    for hold in holds(redis) {
        redis.command(&["ZADD", HOLDS, "XX", "0", &hold]);
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_writer_that_finishes_does_not_release_another_writers_hold() {
    let redis = Redis::start();
    let (writer, reader) = Service::pair(&redis.url()).await;
    reader.cache_grants().await;
    let first = writer.start_strict_write().await;
    let second = writer.start_strict_write().await;
    first.finish().await;
    assert!(!reader.hits(|| reader.grants()).await);
    writer.row.set(1);
    assert_eq!(reader.grants().await, 1);
    second.finish().await;
    reader.cache_grants().await;
}

/// A load begins under the hold and reads the old row. The writer commits and dies, its hold runs
/// out, and the load finishes.
#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_dead_writers_hold_runs_out_as_an_eviction() {
    #[cacheable(cluster = Grants, ttl = "1h", skip(service, gate), cache = service.cache)]
    async fn read(service: &Service, gate: Option<&Barrier>) -> u64 {
        let value = service.row.get();
        if let Some(gate) = gate {
            gate.wait().await;
            gate.wait().await;
        }
        value
    }
    let row = Row::default();
    if let Some(role) = Role::current() {
        let writer = Service::on_redis(&role.name, &row).await;
        let _write = writer.start_strict_write().await;
        role.send("held");
        role.receive();
        return;
    }
    let redis = Redis::start();
    let follower = Service::on_redis(&redis.url(), &row).await;
    follower.cache_grants().await;
    let mut writer = Process::spawn(&redis.url());
    assert_eq!(writer.receive(), "held");

    let newcomer = Service::on_redis(&redis.url(), &row).await;
    let gate = Barrier::new(2);
    let (old, ()) = tokio::join!(read(&newcomer, Some(&gate)), async {
        gate.wait().await;
        row.set(1);
        writer.kill();
        eventually("the hold has run out", async || {
            age_holds(&redis);
            holds(&redis).is_empty()
        })
        .await;
        gate.wait().await;
    });
    assert_eq!(old, 0);
    let latecomer = Service::on_redis(&redis.url(), &row).await;
    for reader in [latecomer, newcomer, follower] {
        assert_eq!(read(&reader, None).await, 1);
        reader.cache_grants().await;
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_live_writer_places_its_hold_again_after_redis_has_lost_it() {
    let redis = Redis::start();
    let (writer, reader) = Service::pair(&redis.url()).await;
    let write = writer.start_strict_write().await;
    redis.command(&["FLUSHALL"]);
    eventually("the hold is back", async || !holds(&redis).is_empty()).await;
    eventually("the reader knows", async || {
        !reader.hits(|| reader.grants()).await
    })
    .await;
    write.finish().await;
    assert_eq!(holds(&redis), [""; 0]);
    reader.cache_grants().await;
}
