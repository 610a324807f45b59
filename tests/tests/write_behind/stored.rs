//! The format in Redis, which later releases must read, and what does not fit it.

use cache_runtime::write_behind::Batch;
use cache_tests::Redis;
use serde::{Deserialize, Serialize};
use tokio::join;

use crate::{NEVER, World, push_all, writes};

const STREAM: &str = "shop:{behind:notes}:writes";

fn add(redis: &Redis, fields: &[&[u8]]) {
    let mut command = redis::cmd("XADD");
    command.arg(STREAM).arg("*").arg(fields);
    command.exec(&mut redis.connection()).unwrap();
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn entries_and_batches_have_the_bytes_of_version_1() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        views: u32,
    }
    const WRITE: &[u8] = b"\x92\xa4home\x81\xa5views\xcd\x01\x2c";

    let world = World::on_redis().await;
    let redis = world.redis.as_ref().unwrap();
    let refuse = async |_: Batch<String, Visit>| Err("refused");
    let builder = world.queue().interval(NEVER).attempts(1);
    let queue = builder.start(|_, _| (), refuse).await.unwrap();
    queue
        .push("home".into(), Visit { views: 300 })
        .await
        .unwrap();
    let entries: Vec<(String, Vec<Vec<u8>>)> = redis.query(&["XRANGE", STREAM, "-", "+"]);
    assert_eq!(entries[0].1, [b"v", b"1", b"w", WRITE]);

    queue.drain().await.unwrap();
    let id = &queue.set_aside().await.unwrap()[0].id;
    let records: Vec<u8> = redis.query(&["HGET", "shop:{behind:notes}:records", id]);
    let frames = b"\0\0\0\x23\0\0\0\x01v\0\0\0\x011\0\0\0\x01w\0\0\0\x10";
    assert_eq!(records, [frames, WRITE].concat());
    let note: String = redis.query(&["HGET", "shop:{behind:notes}:batches", id]);
    let note = Vec::from_iter(note.split(' '));
    assert!(matches!(note[..], ["failed", _, "0", "1", _]), "{note:?}");

    redis.command(&["HSET", "shop:{behind:notes}:state", "format", "2"]);
    let error = queue.drain().await.unwrap_err();
    assert!(error.to_string().contains("another format"), "{error}");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn records_that_do_not_decode_are_set_aside_and_the_others_flushed() {
    let world = World::on_redis().await;
    let redis = world.redis.as_ref().unwrap();
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    push_all(&queue, &[(1, "a")]).await;
    add(redis, &[b"v", b"2", b"w", b"\x92\x01\xa1x"]);
    add(redis, &[b"v", b"1", b"w", b"\x92\x01\xa1x", b"more", b""]);
    add(redis, &[b"v", b"1", b"w", b"\x92\x01\x07"]);
    add(redis, &[b"stray", b"\xff"]);
    add(redis, &[b"v", b"1", b"w", b"\x92\x01\xa1b"]);
    let both = async { (flushes.accept().await, flushes.accept().await) };
    let (ended, (before, after)) = join!(queue.shutdown(), both);
    ended.unwrap();
    assert_eq!(before.writes, writes(&[(1, "a")]));
    assert_eq!(after.writes, writes(&[(1, "b")]));

    let aside = &queue.set_aside().await.unwrap()[0];
    assert!(aside.is_undecodable && aside.writes == 4);
    assert!(aside.id != before.id && aside.id != after.id && before.id != after.id);
    let note: String = redis.query(&["HGET", "shop:{behind:notes}:batches", &aside.id]);
    let sequence: u64 = note.split(' ').nth(1).unwrap().parse().unwrap();
    assert!(before.sequence < sequence && sequence < after.sequence);
    let numbers = world.queue().start_without_flushing::<u8, u8>().await;
    let kept = numbers.unwrap().inspect(&aside.id).await.unwrap();
    assert_eq!(kept, [None, None, Some((1, 7)), None]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_batch_that_another_build_has_seen_is_never_split() {
    let world = World::on_redis().await;
    let redis = world.redis.as_ref().unwrap();
    add(redis, &[b"v", b"1", b"w", b"\x92\x01\xa1a"]);
    add(redis, &[b"v", b"1", b"w", b"\x92\x02\x07"]);
    let refuse = async |_: Batch<u8, serde_json::Value>| Err("it may have been committed");
    let newer = world.queue().attempts(1).start(|_, _| (), refuse).await;
    let newer = newer.unwrap();
    newer.shutdown().await.unwrap();
    let id = &newer.set_aside().await.unwrap()[0].id;

    let (older, _flushes) = world.start(world.queue().attempts(2)).await;
    assert!(older.put_back(id).await.unwrap());
    older.drain().await.unwrap();
    let aside = &older.set_aside().await.unwrap()[0];
    assert!(aside.is_undecodable && aside.writes == 2 && aside.id == *id);
}
