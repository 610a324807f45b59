//! Flushers that are killed, or that stand still until their turn is another's.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::write_behind::Batch;
use cache_tests::{Process, Redis, Role};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::block_in_place;

use crate::{SOON, World, connect, push_all, writes};

const TURN: Duration = Duration::from_secs(1);

/// One transaction of a database that skips the batches it has seen.
const APPLY: &str = "
    redis.call('INCRBY', 'writes', (#ARGV - 1) / 2)
    if redis.call('SADD', 'seen', ARGV[1]) == 0 then return redis.call('INCR', 'repeats') end
    for i = 2, #ARGV, 2 do redis.call('HINCRBY', 'totals', ARGV[i], ARGV[i + 1]) end";

/// Flushes until its parent ends it. At its second batch, it may stop `before` or `after` the commit.
async fn flush_counters(role: Role) {
    static BATCHES: AtomicU32 = AtomicU32::new(0);
    let words: Vec<_> = role.name.split(' ').map(String::from).collect();
    let [url, database, stop] = <[_; 3]>::try_from(words).unwrap();
    let database = redis::Client::open(database).unwrap();
    let parent = role.clone();
    let flush = move |batch: Batch<u8, u64>| {
        let is_last = BATCHES.fetch_add(1, SeqCst) == 1;
        let reach = |point: &str| {
            if is_last && stop == point {
                parent.send("here");
                loop {
                    std::thread::park();
                }
            }
        };
        reach("before");
        let mut apply = redis::cmd("EVAL");
        apply.arg(APPLY).arg(0).arg(&batch.id);
        for (key, sum) in batch.writes {
            apply.arg(u32::from(key)).arg(sum);
        }
        let applied = apply.exec(&mut database.get_connection().unwrap());
        reach("after");
        async { applied }
    };
    let builder = connect(&url).await.write_behind("views");
    let builder = builder.flush_timeout(TURN).attempts(100);
    let queue = builder.start(|sum, more| *sum += more, flush).await;
    block_in_place(|| role.receive());
    queue.unwrap().shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn increments_become_few_writes_whose_totals_are_exact_across_killed_flushers() {
    if let Some(role) = Role::current() {
        return flush_counters(role).await;
    }
    let (redis, database) = (Redis::start(), Redis::start());
    let spawn = |stop| Process::spawn(&format!("{} {} {stop}", redis.url(), database.url()));
    let builder = connect(&redis.url()).await.write_behind("views");
    let views = builder.start_without_flushing::<u8, u64>().await.unwrap();
    let queue = views.clone();
    let pushing = tokio::spawn(async move {
        let pushes = stream::iter(0..100_000).map(|n| queue.push((n % 10) as u8, 1));
        pushes.buffer_unordered(512).try_collect::<()>().await
    });
    for stop in ["before", "after", "after", "before"] {
        let mut flusher = spawn(stop);
        assert_eq!(flusher.receive(), "here");
        flusher.kill();
    }
    let flushers = [spawn("never"), spawn("never")];
    pushing.await.unwrap().unwrap();
    views.drain().await.unwrap();
    for mut flusher in flushers {
        assert!(flusher.finish().success());
    }

    let totals: HashMap<u32, u64> = database.query(&["HGETALL", "totals"]);
    assert_eq!(totals, (0..10).map(|key| (key, 10_000)).collect());
    assert!(database.query::<u64>(&["GET", "repeats"]) >= 1);
    let writes: u64 = database.query(&["GET", "writes"]);
    println!("{writes} writes, repeats included");
    assert!(writes < 1_000);
}

/// Tells its parent of each batch, and holds up the flusher until the parent answers.
async fn flush_on_request(role: Role) {
    let builder = connect(&role.name).await.write_behind("notes");
    let builder = builder.interval(SOON).flush_timeout(TURN);
    let flush = move |batch: Batch<u8, String>| {
        role.send(format!("{batch:?}"));
        role.receive();
        async { Ok::<_, String>(()) }
    };
    let _queue = builder.start(|_, _| (), flush).await.unwrap();
    std::future::pending().await
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_flusher_that_outstayed_its_turn_cannot_let_later_writes_overtake_its_successor() {
    if let Some(role) = Role::current() {
        return flush_on_request(role).await;
    }
    let world = World::on_redis().await;
    let pusher = world.queue().start_without_flushing().await.unwrap();
    let proxy = cache_tests::Proxy::start(world.redis.as_ref().unwrap().port());
    push_all(&pusher, &[(1, "a")]).await;
    let mut slow = Process::spawn(&proxy.url());
    let seen = slow.receive();

    let (_successor, flushes) = world.start(world.queue()).await;
    let flush = flushes.next().await;
    assert_eq!(format!("{:?}", flush.batch), seen);
    push_all(&pusher, &[(1, "b")]).await;
    // It reports success, and then asks for batches time after time.
    let scripts = proxy.requests_of("EVALSHA");
    slow.send("done");
    while proxy.requests_of("EVALSHA") < scripts + 20 {
        assert_eq!(slow.receive_within(SOON), None, "it overtook");
    }
    slow.kill();
    flush.accept();
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "b")]));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_batch_that_kills_its_flushers_is_set_aside() {
    if let Some(role) = Role::current() {
        return flush_on_request(role).await;
    }
    let world = World::on_redis().await;
    let pusher = world.queue().start_without_flushing().await.unwrap();
    push_all(&pusher, &[(1, "a")]).await;
    let mut doomed = Process::spawn(&world.redis.as_ref().unwrap().url());
    doomed.receive();
    doomed.kill();
    push_all(&pusher, &[(1, "b")]).await;
    let (queue, flushes) = world.start(world.queue().attempts(1)).await;
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "b")]));
    assert_eq!(queue.set_aside().await.unwrap().len(), 1);
}
