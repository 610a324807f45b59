//! Processes and snapshots that return after the queue has gone on without them.

use std::time::Duration;

use cache_runtime::Error;
use cache_runtime::write_behind::{Batch, Queue};
use cache_tests::{Proxy, eventually};
use tokio::join;

use crate::{Flushes, NEVER, WRITES, World, push_all, pusher, writes};

/// A batch whose flush was running when Redis restarted. One of its two pushers has been cut off
/// since then, for longer than its lease.
struct Incomplete {
    _world: World,
    queue: Queue<u8, String>,
    flushes: Flushes,
    link: Proxy,
    _absent: Queue<u8, String>,
    batch: Batch<u8, String>,
}

impl Incomplete {
    async fn new() -> Self {
        let mut world = World::on_redis().await;
        let link = Proxy::start(world.redis().port());
        let builder = World::at(&link.url()).await.queue();
        let builder = builder.flush_timeout(Duration::from_secs(6));
        let absent = builder.start_without_flushing().await.unwrap();
        let present = pusher(&world.redis().url()).await;
        let builder = world.queue().interval(NEVER).batch_size(2);
        let (queue, flushes) = world.start(builder).await;
        // The first push of a process starts a new batch. A drain's last claim could seal the next
        // write by itself, so these batches are full.
        for pusher in [&absent, &present] {
            push_all(pusher, &[(0, "first"), (0, "second")]).await;
            flushes.accept().await;
            let redis = &*world.redis();
            let waiting = || redis.query::<u64>(&["ZCARD", WRITES]);
            eventually("the batch is finished", || async { waiting() == 0 }).await;
        }
        push_all(&absent, &[(1, "absent")]).await;
        push_all(&present, &[(2, "present")]).await;
        let flush = flushes.next().await;
        assert_eq!(flush.batch.writes.len(), 2);
        link.stall();
        world.redis().restart();
        present.shutdown().await.unwrap();
        let batch = flush.accept();

        let drained = tokio::select! {
            drained = queue.drain() => drained,
            part = flushes.accept() => panic!("only a part was flushed: {part:?}"),
        };
        assert!(matches!(drained, Err(Error::WritesLost(1))), "{drained:?}");
        let aside = queue.set_aside().await.unwrap();
        assert_eq!((aside.len(), &aside[0].id), (1, &batch.id));
        assert!(aside[0].is_incomplete);
        Self {
            _world: world,
            queue,
            flushes,
            link,
            _absent: absent,
            batch,
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_batch_is_flushed_whole_when_its_pusher_returns_after_its_lease() {
    let scene = Incomplete::new().await;
    scene.link.heal();
    assert_eq!(scene.flushes.accept().await, scene.batch);
    scene.queue.drain().await.unwrap();
    assert!(scene.queue.set_aside().await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_incomplete_batch_that_is_put_back_is_flushed_as_it_is() {
    let scene = Incomplete::new().await;
    assert!(scene.queue.put_back(&scene.batch.id).await.unwrap());
    let rest = scene.flushes.accept().await;
    assert_eq!(rest.id, scene.batch.id);
    assert_eq!(rest.writes, writes(&[(2, "present")]));
}

/// Gives the ledger more finished ranges than it keeps apart, as a thousand new connections would,
/// and flushes a write after them.
async fn outgrow_the_ledger(world: &mut World, queue: &Queue<u8, String>, flushes: &Flushes) {
    let redis = world.redis();
    let key = |part| format!("shop:{{behind:notes}}:2:{part}");
    let now = || redis.micros();
    let (start, mut ranges) = (now(), redis::pipe());
    for position in (start..start + 2100).step_by(2) {
        let entry = format!("finished - {position} {position} 0 0 0 0 0 0 1");
        ranges.zadd(key("ledger"), &entry, position);
        ranges.zadd(key("changes"), &entry, 1);
    }
    ranges.exec(&mut redis.connection()).unwrap();
    eventually("the clock is past them", || async { now() > start + 2100 }).await;
    // On its new connection, the queue reads the whole ledger, and its positions jump to the clock.
    redis.command(&["CLIENT", "KILL", "TYPE", "normal"]);
    push_all(queue, &[(0, "x")]).await;
    join!(queue.drain(), flushes.accept()).0.unwrap();
    assert_eq!(redis.query::<u64>(&["ZCARD", &key("ledger")]), 1000);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_snapshot_from_before_a_thousand_ranges_brings_back_no_flushed_write() {
    let mut world = World::on_redis().await;
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    push_all(&queue, &[(1, "old")]).await;
    let snapshot = world.redis().snapshot();
    push_all(&queue, &[(1, "er")]).await;
    join!(queue.drain(), flushes.accept_text(5)).0.unwrap();
    outgrow_the_ledger(&mut world, &queue, &flushes).await;

    world.redis().restart_from(&snapshot);
    push_all(&queue, &[(1, "new")]).await;
    tokio::select! {
        drained = queue.drain() => panic!("nothing was flushed: {drained:?}"),
        batch = flushes.accept() => assert_eq!(batch.writes, writes(&[(1, "new")])),
    }
}

/// Nobody else knows of the write, and the ledger no longer says whether its position was flushed.
#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_pusher_that_returns_after_a_thousand_ranges_reports_the_write_that_it_cannot_place() {
    let mut world = World::on_redis().await;
    let (earlier, flushes) = world.start(world.queue()).await;
    push_all(&earlier, &[(1, "a")]).await;
    join!(earlier.shutdown(), flushes.accept()).0.unwrap();
    let snapshot = world.redis().snapshot();
    let link = Proxy::start(world.redis().port());
    let late = pusher(&link.url()).await;
    push_all(&late, &[(1, "late")]).await;
    link.stall();
    world.redis().restart_from(&snapshot);
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    outgrow_the_ledger(&mut world, &queue, &flushes).await;

    link.heal();
    eventually("the pusher reports its write", || async {
        matches!(late.drain().await, Err(Error::WritesLost(1)))
    })
    .await;
    late.drain().await.unwrap();
}
