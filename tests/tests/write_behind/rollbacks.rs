//! A Redis that loses data: it restarts empty, goes back to a snapshot, or fails over.

use std::time::Duration;

use cache_runtime::{Cache, Error};
use cache_tests::{PATIENCE, Process, Proxy, Redis, Role, eventually};
use tokio::join;

use crate::{NEVER, World, connect, push_all, pusher, writes};

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn waiting_pushes_survive_a_restart_without_persistence() {
    let mut world = World::on_redis().await;
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    let text = String::from_iter((0..1500).map(|n| char::from(b'a' + (n % 26) as u8)));
    for letters in Vec::from_iter(text.chars()).chunks(25) {
        let pushes = letters.iter().map(|&letter| queue.push(1, letter.into()));
        futures_util::future::try_join_all(pushes).await.unwrap();
    }
    world.redis().restart();
    let (drained, flushed) = join!(queue.drain(), flushes.accept_text(text.len()));
    drained.unwrap();
    assert_eq!(flushed, text);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn flushed_writes_that_a_snapshot_brings_back_are_not_flushed_again() {
    let mut world = World::on_redis().await;
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    // Its process is gone by the time of the crash, so only the flusher knows what was flushed.
    let departed = pusher(&world.redis().url()).await;
    push_all(&departed, &[(1, "old")]).await;
    departed.shutdown().await.unwrap();
    let snapshot = world.redis().snapshot();
    let (_, old) = join!(queue.drain(), flushes.accept());
    push_all(&queue, &[(1, "new")]).await;
    let (_, new) = join!(queue.drain(), flushes.accept());

    world.redis().restart_from(&snapshot);
    queue.drain().await.unwrap();
    push_all(&queue, &[(1, "newest")]).await;
    let (_, newest) = join!(queue.drain(), flushes.accept());
    assert_eq!(newest.writes, writes(&[(1, "newest")]));
    assert!(old.sequence < new.sequence && new.sequence < newest.sequence);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_batch_that_may_have_been_committed_is_rebuilt_from_its_pushers_under_its_id() {
    let mut world = World::on_redis().await;
    let url = world.redis().url();
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    let (one, two) = (pusher(&url).await, pusher(&url).await);
    for queue in [&one, &two, &one, &two] {
        push_all(queue, &[(1, "a")]).await;
    }
    let draining = tokio::spawn(async move { queue.drain().await });
    let mut committed = flushes.next().await;
    // The first push of a process starts a new batch.
    while committed.batch.writes == writes(&[(1, "a")]) {
        committed.accept();
        committed = flushes.next().await;
    }
    // Sealed afresh, the batch would take this write in too.
    push_all(&two, &[(1, "b")]).await;
    world.redis().restart();
    let committed = committed.accept();
    assert_eq!(flushes.accept().await, committed);
    draining.abort();
}

/// 1. A pusher is cut off, so that it cannot learn of the batch that its write is sealed into.
/// 2. If that batch were flushed now and Redis lost it, the pusher would restore the write into another.
#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn no_batch_is_flushed_before_its_pusher_knows_of_it() {
    let mut world = World::on_redis().await;
    let proxy = Proxy::start(world.redis().port());
    let cut_off = pusher(&proxy.url()).await;
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    push_all(&cut_off, &[(1, "a")]).await;
    proxy.stall();
    let heal = async {
        let early = tokio::time::timeout(Duration::from_millis(700), flushes.next()).await;
        assert!(early.is_err(), "it did not wait for the pusher");
        proxy.heal();
        flushes.accept().await
    };
    let (drained, batch) = join!(queue.drain(), heal);
    drained.unwrap();
    assert_eq!(batch.writes, writes(&[(1, "a")]));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_write_that_is_restored_late_has_a_lower_sequence_than_later_pushes() {
    let mut world = World::on_redis().await;
    let proxy = Proxy::start(world.redis().port());
    let late = pusher(&proxy.url()).await;
    push_all(&late, &[(1, "old")]).await;
    proxy.stall();
    world.redis().restart();
    let (queue, flushes) = world.start(world.queue()).await;
    push_all(&queue, &[(1, "new")]).await;
    let new = flushes.accept().await;
    proxy.heal();
    let old = flushes.accept().await;
    assert_eq!(old.writes, writes(&[(1, "old")]));
    assert!(old.sequence < new.sequence);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn pushes_that_a_promoted_replica_never_had_are_flushed_once_and_in_order() {
    let (primary, replica) = (Redis::start(), Redis::start());
    let (front, lag) = (Proxy::start(primary.port()), Proxy::start(primary.port()));
    replica.follow(lag.port());
    let world = World::at(&front.url()).await;
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    push_all(&queue, &[(1, "a")]).await;
    eventually("the replica has the first push", || async {
        replica.query::<u64>(&["ZCARD", crate::WRITES]) == 1
    })
    .await;
    lag.stall();
    let (_, flushed) = join!(queue.drain(), flushes.accept_text(1));
    assert_eq!(flushed, "a");
    push_all(&queue, &[(1, "b"), (1, "c")]).await;

    replica.promote();
    front.retarget(replica.port());
    front.cut();
    push_all(&queue, &[(1, "d")]).await;
    let (drained, flushed) = join!(queue.drain(), flushes.accept_text(3));
    drained.unwrap();
    assert_eq!(flushed, "bcd");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_split_and_the_write_that_it_set_aside_survive_a_snapshot_of_the_whole_batch() {
    let mut world = World::on_redis().await;
    let (queue, flushes) = world
        .start(world.queue().interval(NEVER).batch_size(2))
        .await;
    push_all(&queue, &[(1, "good"), (2, "bad")]).await;
    let whole = flushes.next().await;
    let snapshot = world.redis().snapshot();
    whole.reject();
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "good")]));
    flushes.next().await.reject();
    queue.drain().await.unwrap();

    for snapshot in [Some(snapshot), None] {
        match snapshot {
            Some(snapshot) => world.redis().restart_from(&snapshot),
            None => world.redis().restart(),
        }
        queue.drain().await.unwrap();
        let aside = queue.set_aside().await.unwrap();
        assert_eq!(aside.len(), 1);
        let kept = queue.inspect(&aside[0].id).await.unwrap();
        assert_eq!(kept, [Some((2, "bad".into()))]);
    }
}

/// The snapshot shows the flusher with the turn for a whole batch. When it reports that a part of
/// that batch is flushed, Redis must not take this for the end of the turn in the snapshot.
#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_flush_does_not_finish_another_batch_whose_turn_a_snapshot_brings_back() {
    let mut world = World::on_redis().await;
    let builder = world.queue().interval(Duration::from_secs(1));
    let (queue, flushes) = world.start(builder.batch_size(2)).await;
    let (a, b) = join!(queue.push(1, "a".into()), queue.push(2, "b".into()));
    a.and(b).unwrap();
    let whole = flushes.next().await;
    assert_eq!(whole.batch.writes.len(), 2);
    let snapshot = world.redis().snapshot();
    whole.reject();
    for _ in 0..2 {
        let part = flushes.next().await;
        world.redis().restart_from(&snapshot);
        assert_eq!(part.accept().writes, writes(&[(1, "a")]));
    }
    let rest = async { while flushes.accept().await.writes != writes(&[(2, "b")]) {} };
    let (drained, ()) = join!(queue.drain(), rest);
    drained.unwrap();
}

/// 1. Two writes are sealed into one batch, of which only a snapshot keeps any knowledge.
/// 2. After a restart, the first of them is sealed alone, and committed.
/// 3. The snapshot comes back. Flushing its batch would apply the first write again.
#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_committed_batch_replaces_an_earlier_one_that_its_pusher_never_confirmed() {
    let mut world = World::on_redis().await;
    let [link, doomed_link] = [(); 2].map(|()| Proxy::start(world.redis().port()));
    let doomed = World::at(&doomed_link.url()).await;
    let (sealer, _flushes) = doomed.start(doomed.queue().interval(NEVER)).await;
    let pushing = pusher(&link.url()).await;
    push_all(&pushing, &[(1, "a"), (2, "b")]).await;
    // Its second operation confirms all that the first has told it.
    for _ in 0..2 {
        pushing.set_aside().await.unwrap();
    }
    link.stall();
    let draining = tokio::spawn(async move { sealer.drain().await });
    let redis = &*world.redis();
    eventually("the batch is sealed", || async {
        redis.query::<u64>(&["ZCARD", "shop:{behind:notes}:2:due"]) == 1
    })
    .await;
    let snapshot = redis.snapshot();
    doomed_link.refuse();
    draining.abort();
    world.redis().restart();
    link.heal();

    let (_queue, flushes) = world.start(world.queue().batch_size(1)).await;
    let committed = flushes.next().await;
    world.redis().restart_from(&snapshot);
    let committed = committed.accept();
    assert_eq!(committed.writes, writes(&[(1, "a")]));
    assert_eq!(flushes.accept().await, committed);
    assert_eq!(flushes.accept().await.writes, writes(&[(2, "b")]));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn writes_lost_with_their_pusher_are_counted_and_fail_the_next_drain() {
    if let Some(role) = Role::current() {
        let builder = connect(&role.name).await.write_behind("doomed");
        let builder = builder.flush_timeout(Duration::from_secs(1));
        let queue = builder.start_without_flushing().await.unwrap();
        push_all(&queue, &[(1, "a"), (1, "b"), (1, "c")]).await;
        role.send("pushed");
        return drop(role.receive());
    }
    let mut world = World::on_redis().await;
    let builder = world.cache.write_behind("doomed");
    let queue = builder
        .start_without_flushing::<u8, String>()
        .await
        .unwrap();
    let mut doomed = Process::spawn(&world.redis().url());
    assert_eq!(doomed.receive(), "pushed");
    // Any operation tells this process who has pushed.
    queue.set_aside().await.unwrap();
    doomed.kill();
    world.redis().restart();

    let drained = queue.drain().await;
    assert!(matches!(drained, Err(Error::WritesLost(3))), "{drained:?}");
    eventually("the loss is counted", || async {
        crate::gauges::metric("lost_total", "shop", "doomed") == Some(3.0)
    })
    .await;
    queue.drain().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_write_set_aside_that_is_lost_after_its_pusher_left_is_counted_once() {
    let mut world = World::on_redis().await;
    let (queue, flushes) = world.start(world.queue().attempts(1).batch_size(1)).await;
    let departed = pusher(&world.redis().url()).await;
    push_all(&departed, &[(1, "bad"), (2, "good")]).await;
    departed.shutdown().await.unwrap();
    flushes.refuse().await;
    flushes.accept().await;
    queue.drain().await.unwrap();
    world.redis().restart();
    let drained = queue.drain().await;
    assert!(matches!(drained, Err(Error::WritesLost(1))), "{drained:?}");
    world.redis().restart();
    queue.drain().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_queue_starts_while_redis_is_down_and_checks_it_once_it_is_up() {
    let mut redis = Redis::with(&["maxmemory-policy allkeys-lru"]);
    redis.stop();
    let builder = Cache::builder().namespace("shop").redis(redis.url());
    let cache = builder.timeout(PATIENCE / 30).connect_lazy().unwrap();
    let world = World { cache, redis: None };
    let (queue, flushes) = world.start(world.queue()).await;
    let push = || queue.push(1, "a".into());
    assert!(matches!(push().await, Err(Error::Unreachable(_))));

    redis.restart();
    eventually("the policy is refused", || async {
        matches!(push().await, Err(Error::Refused(why)) if why.contains("allkeys-lru"))
    })
    .await;
    redis.command(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    eventually("a push passes", || async { push().await.is_ok() }).await;
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "a")]));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_start_says_once_what_the_servers_persistence_risks() {
    if let Some(role) = Role::current() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let logger = tracing_subscriber::fmt().with_writer(log.reopen().unwrap());
        logger.init();
        push_all(&pusher(&role.name).await, &[(1, "a"), (1, "b")]).await;
        return role.send(format!("{:?}", std::fs::read_to_string(log).unwrap()));
    }
    for (setting, risk) in [("no", "its last snapshot"), ("yes", "its last fsync")] {
        let redis = Redis::with(&[&format!("appendonly {setting}")]);
        let log = Process::spawn(&redis.url()).receive();
        assert_eq!(log.matches(risk).count(), 1, "{log}");
    }
}
