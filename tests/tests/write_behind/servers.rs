//! What Redis and the network do to a queue.

use cache_runtime::Error;
use cache_runtime::write_behind::Queue;
use cache_tests::{Cluster, Host, Proxy, Redis, eventually};
use tokio::join;

use crate::{NEVER, SOON, WRITES, World, connect, push_all, writes};

async fn open(url: &str) -> Result<Queue<u8, String>, Error> {
    let builder = connect(url).await.write_behind("notes");
    builder.start_without_flushing().await
}

fn length(redis: &Redis) -> u64 {
    redis.query(&["ZCARD", WRITES])
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_push_whose_reply_was_lost_is_queued_once() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let queue = open(&proxy.url()).await.unwrap();
    push_all(&queue, &[(1, "a")]).await;
    let mut pushed = 1;
    // A round proves nothing if it stalls a renewal of the lease, since the push waits behind that.
    let mut has_lost_reply = false;
    while !has_lost_reply {
        proxy.stall_replies();
        pushed += 1;
        let lose_reply = async {
            tokio::time::sleep(SOON * 10).await;
            has_lost_reply = length(&redis) == pushed;
            proxy.refuse();
            eventually("the link is cut", || async { proxy.connections() == 0 }).await;
            proxy.heal();
        };
        join!(push_all(&queue, &[(1, "b")]), lose_reply);
        assert_eq!(length(&redis), pushed);
    }
    push_all(&queue, &[(1, "b")]).await;
    assert_eq!(length(&redis), pushed + 1);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_queue_works_without_time_and_is_refused_without_info() {
    let redis = Host::WithoutTime.start();
    push_all(&open(&redis.url()).await.unwrap(), &[(1, "a"), (2, "b")]).await;
    assert_eq!(length(&redis), 2);
    let info: String = redis.query(&["INFO", "keyspace"]);
    assert!(info.contains("expires=0"), "{info}");

    let error = open(&Host::WithoutInfo.start().url()).await.unwrap_err();
    assert!(error.to_string().contains("'info'"), "{error}");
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
async fn the_manuals_minimal_acl_is_enough() {
    let redis = Redis::start();
    let minimal = rules(include_str!("../../../docs/redis.md"));
    let minimal = format!("~shop:* &shop:control {minimal}");
    let url = redis.add_user("shop", "secret", &minimal);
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
    let slot = cluster.slot(WRITES);
    fail_once_and_recover(&World { cache, redis }, async { cluster.migrate(slot) }).await;

    let other = &cluster.nodes[(cluster.owner(slot) + 1) % 3];
    other.command(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    assert!(matches!(open(&cluster.url()).await, Err(Error::Refused(_))));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_empty_server_reuses_no_id_and_no_sequence() {
    let mut world = World::on_redis().await;
    let (queue, flushes) = world.start(world.queue()).await;
    push_all(&queue, &[(1, "a")]).await;
    let first = flushes.accept().await;
    queue.shutdown().await.unwrap();

    world.redis().restart();
    let (queue, flushes) = world.start(world.queue()).await;
    push_all(&queue, &[(1, "b")]).await;
    let second = flushes.accept().await;
    assert!(second.id != first.id && second.sequence > first.sequence);
}
