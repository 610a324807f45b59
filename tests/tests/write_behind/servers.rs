//! What Redis and the network do to a queue.

use cache_runtime::Error;
use cache_runtime::write_behind::Queue;
use cache_tests::{Cluster, Proxy, Redis, eventually};
use tokio::join;

use crate::{NEVER, World, connect, push_all, writes};

const STREAM: &str = "shop:{behind:notes}:writes";

async fn open(url: &str) -> Result<Queue<u8, String>, Error> {
    let builder = connect(url).await.write_behind("notes");
    builder.start_without_flushing().await
}

fn length(redis: &Redis) -> u64 {
    redis.query(&["XLEN", STREAM])
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_push_whose_reply_was_lost_is_queued_once() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let queue = open(&proxy.url()).await.unwrap();
    push_all(&queue, &[(1, "a")]).await;
    proxy.stall_replies();
    let lose_reply = async {
        eventually("the push has run", || async { length(&redis) == 2 }).await;
        proxy.refuse();
        eventually("the link is cut", || async { proxy.connections() == 0 }).await;
        proxy.heal();
    };
    join!(push_all(&queue, &[(1, "b")]), lose_reply);
    assert_eq!(length(&redis), 2);
    push_all(&queue, &[(1, "b")]).await;
    assert_eq!(length(&redis), 3);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_policy_that_could_drop_the_queue_is_refused_without_config() {
    let redis = Redis::start();
    let url = redis.add_user("shop", "secret", "~* &* +@all -config");
    for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-random"] {
        redis.command(&["CONFIG", "SET", "maxmemory-policy", policy]);
        let error = open(&url).await.unwrap_err();
        assert!(error.to_string().contains(policy), "{error}");
    }
    for policy in ["volatile-lru", "volatile-ttl", "noeviction"] {
        redis.command(&["CONFIG", "SET", "maxmemory-policy", policy]);
        drop(open(&url).await.unwrap());
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_full_redis_refuses_pushes_but_keeps_and_flushes_the_queue() {
    let world = World::on_redis().await;
    let redis = world.redis.as_ref().unwrap();
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    push_all(&queue, &[(1, "a")]).await;
    redis.command(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
    redis.command(&["CONFIG", "SET", "maxmemory", "1"]);
    let refused = queue.push(1, "b".into()).await;
    assert!(matches!(refused, Err(Error::Refused(_))), "{refused:?}");
    let (drained, batch) = join!(queue.drain(), flushes.accept());
    drained.unwrap();
    assert_eq!(batch.writes, writes(&[(1, "a")]));
}

/// The rules in the first block of text of a manual page that sets some.
fn rules(page: &str) -> String {
    let (_, block) = page.split_once("ACL SETUSER shop ").unwrap();
    let words = block.split_whitespace().skip_while(|w| !w.starts_with('+'));
    Vec::from_iter(words.take_while(|word| word.starts_with('+'))).join(" ")
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_manuals_acl_is_enough_and_a_missing_command_is_named() {
    let redis = Redis::start();
    let minimal = rules(include_str!("../../../docs/redis.md"));
    let minimal = format!("~shop:* &shop:control {minimal}");
    let error = open(&redis.add_user("few", "secret", &minimal)).await;
    let error = error.unwrap_err().to_string();
    assert!(error.contains("XADD, XLEN, XRANGE, XTRIM"), "{error}");

    let more = rules(include_str!("../../../docs/write-behind.md"));
    let url = redis.add_user("shop", "secret", &format!("{minimal} {more}"));
    let (cache, redis) = (connect(&url).await, Some(redis));
    fail_once_and_recover(&World { cache, redis }, async {}).await;
}

/// Uses every operation. `meanwhile` runs while a batch is set aside.
async fn fail_once_and_recover(world: &World, meanwhile: impl Future<Output = ()>) {
    let (queue, flushes) = world.start(world.queue().attempts(1)).await;
    push_all(&queue, &[(1, "a")]).await;
    let failed = flushes.refuse().await;
    queue.drain().await.unwrap();
    meanwhile.await;
    assert_eq!(queue.inspect(&failed.id).await.unwrap().len(), 1);
    assert!(queue.put_back(&failed.id).await.unwrap());
    push_all(&queue, &[(1, "b")]).await;
    assert_eq!(flushes.accept().await, failed);
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "b")]));
    queue.shutdown().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_queue_on_a_cluster_follows_its_slot_and_checks_every_nodes_policy() {
    let cluster = Cluster::start();
    let (cache, redis) = (connect(&cluster.url()).await, None);
    let slot = cluster.slot(STREAM);
    fail_once_and_recover(&World { cache, redis }, async { cluster.migrate(slot) }).await;

    let other = &cluster.nodes[(cluster.owner(slot) + 1) % 3];
    other.command(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    assert!(matches!(open(&cluster.url()).await, Err(Error::Refused(_))));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_snapshot_brings_a_batch_back_under_its_id_and_an_empty_server_reuses_none() {
    let mut world = World::on_redis().await;
    let (queue, flushes) = world.start(world.queue()).await;
    let redis = world.redis.as_mut().unwrap();
    push_all(&queue, &[(1, "a")]).await;
    let first = flushes.next().await;
    let snapshot = redis.snapshot();
    let first = first.accept();
    queue.drain().await.unwrap();
    redis.restart_from(&snapshot);
    assert_eq!(flushes.accept().await, first);
    queue.drain().await.unwrap();

    redis.restart();
    push_all(&queue, &[(1, "b")]).await;
    let second = flushes.accept().await;
    assert!(second.id != first.id && second.sequence > first.sequence);
}
