//! A reader must not serve the row after a write whose mark it never sees, or sees late.

use std::time::{Duration, Instant};

use cache_runtime::{Builder, Cache};
use cache_tests::{Proxy, eventually};
use futures_util::FutureExt;
use tokio::sync::oneshot;

use crate::world::{NAMESPACE, Row, Table, World, connect, control_key, until_leased};

fn forgetful() -> Builder {
    Cache::builder().max_marks(4)
}

/// The load reads the row, the row is written, its mark is trimmed, and the load is stored.
async fn outlast_the_mark(writer: Builder) {
    let world = World::start(writer).await;
    let (reader, _link) = world.reader(forgetful()).await;
    world.write().await;
    let meanwhile = async {
        world.write().await;
        world.bury(20).await;
        // Redis has trimmed those at once. These reach the reader, and push out what it had.
        world.bury(3).await;
    };
    let loaded = world.table.read_around(&reader, Box::pin(meanwhile)).await;
    assert_eq!(loaded, 1);
    until_leased(&reader, true).await;
    world.assert_fresh(&reader).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_entry_below_the_floor_of_redis_is_a_miss() {
    outlast_the_mark(forgetful()).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_entry_below_the_local_floor_is_judged_by_redis() {
    outlast_the_mark(Cache::builder()).await;
}

/// The reader is away during a write and during `afterwards`, and then takes a new lease.
async fn miss_a_write(writer: Builder, afterwards: impl AsyncFnOnce(&World)) {
    let world = World::start(writer).await;
    let (reader, link) = world.reader(Cache::builder()).await;
    link.stall();
    until_leased(&reader, false).await;
    world.write().await;
    afterwards(&world).await;
    // The pushes that the link has held up are lost.
    link.cut();
    link.heal();
    until_leased(&reader, true).await;
    world.assert_fresh(&reader).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_reader_notices_marks_that_were_trimmed_while_it_was_away() {
    miss_a_write(forgetful(), async |world| world.bury(20).await).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_reader_notices_marks_that_did_not_fit_in_one_renewal() {
    miss_a_write(Cache::builder(), async |world| world.bury(5000).await).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_reader_notices_that_redis_has_dropped_the_marks() {
    let drop_marks = async |world: &World| {
        world.redis.command(&["DEL", &control_key("marks")]);
    };
    miss_a_write(Cache::builder(), drop_marks).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_reader_whose_lease_has_lapsed_carries_nothing_into_a_new_epoch() {
    let fail_over = async |world: &World| {
        world.redis.command(&["DEBUG", "CHANGE-REPL-ID"]);
    };
    miss_a_write(Cache::builder(), fail_over).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_push_after_a_lost_one_is_not_applied() {
    let world = World::start(Cache::builder()).await;
    let (reader, link) = world.reader(Cache::builder()).await;
    let state = |field| (world.redis).query::<String>(&["HGET", &control_key("state"), field]);
    link.refuse();
    world.write().await;
    let before = state("token");
    world.bury(1).await;
    let point = ["epoch", "head", "token"].map(state).join(":");
    let push = format!("E{point} {before} -\nrow:1\n");

    // The subscription comes back before a renewal can fetch the first eviction.
    world
        .redis
        .command(&["ACL", "SETUSER", "default", "-evalsha"]);
    link.heal();
    let channel = format!("{NAMESPACE}:control");
    eventually("the reader gets the second push", || async {
        world.redis.query::<u64>(&["PUBLISH", &channel, &push]) == 2
    })
    .await;
    world
        .redis
        .command(&["ACL", "SETUSER", "default", "+evalsha"]);
    until_leased(&reader, true).await;
    world.assert_fresh(&reader).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_entry_that_a_snapshot_brings_back_is_a_miss() {
    let mut world = World::start(Cache::builder()).await;
    drop(world.reader(Cache::builder()).await);
    let snapshot = world.redis.snapshot();
    world.write().await;
    world.redis.restart_from(&snapshot);
    let reader = connect(Cache::builder(), world.redis.url()).await;
    world.assert_fresh(&reader).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_late_reply_to_a_renewal_gives_no_lease() {
    let world = World::start(Cache::builder()).await;
    let far = Proxy::start(world.redis.port());
    let near = Proxy::start(far.port());
    let reader = connect(Cache::builder(), near.url()).await;
    world.warm(&reader).await;

    // Redis answers a renewal before the write. The answer arrives after it, and no other does.
    near.stall_replies();
    until_leased(&reader, false).await;
    world.write().await;
    far.stall();
    let requests = far.requests_of("EVALSHA");
    near.heal();
    eventually("the reader renews again", || async {
        assert!(!reader.stats().leased);
        far.requests_of("EVALSHA") > requests
    })
    .await;
    assert_ne!(world.table.read(&reader).now_or_never(), Some(0));
}

/// Whether a new process's first load comes before its first renewal is a race, so this has several.
#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_backstop_stays_open_over_a_new_epoch() {
    const WINDOW: Duration = Duration::from_secs(1);
    let mut tries = 0;
    let (world, readers) = loop {
        let world = World::start(Cache::builder()).await;
        let began = Instant::now();
        world.writer.evict(Row(0)).await.unwrap();
        let mut readers = Vec::new();
        for _ in 0..8 {
            world.redis.command(&["DEBUG", "CHANGE-REPL-ID"]);
            let reader = connect(Cache::builder(), world.redis.url()).await;
            world.table.read(&reader).await;
            readers.push(reader);
        }
        world.table.commit();
        // The backstop promises nothing for a later commit.
        if began.elapsed() < WINDOW {
            break (world, readers);
        }
        tries += 1;
        assert!(tries < 20, "this machine is too slow to commit in time");
    };
    for reader in &readers {
        eventually("the backstop ends the entry", || async {
            world.table.read(reader).await == 1
        })
        .await;
    }
}

#[tokio::test]
async fn a_caller_does_not_share_a_load_that_began_before_a_write() {
    let (table, cache) = (Table::default(), Cache::memory());
    let (answer, answered) = oneshot::channel::<()>();
    let mut early = Box::pin(table.read_around(&cache, Box::pin(answered.map(drop))));
    assert_eq!((&mut early).now_or_never(), None);
    table.commit();
    cache.evict(Row(0)).await.unwrap();
    let mut late = Box::pin(table.read(&cache));
    assert_eq!((&mut late).now_or_never(), None);
    drop(answer);
    assert_eq!((early.await, late.await), (0, 1));
}
