//! The formats in Redis: this one, which later releases must read, and format 1, which is migrated.

use std::time::Duration;

use cache_runtime::write_behind::Batch;
use cache_tests::Redis;
use serde::{Deserialize, Serialize};
use tokio::join;

use crate::{NEVER, WRITES, World, push_all, writes};

const OLD_STATE: &str = "shop:{behind:notes}:state";
const OLD_STREAM: &str = "shop:{behind:notes}:writes";

const FAILED: &str = "3a43fc1f7d4001e06b4f9c92af390ba8";
const UNDECODABLE: &str = "f2e08fc3f9608e6cbfc5b6a989fa58a1";
const PUT_BACK: &str = "38226932cd4e31432076937d25f954e3";
const TRIED: &str = "8a78182513da7b7021a4f1e2c69b10cc";

/// The hashes of a queue that release 0.1.0 wrote, with a batch in each state: key, field and value.
#[rustfmt::skip]
const OLD_HASHES: &[(&str, &str, &[u8])] = &[
    ("state", "format", b"1"),
    ("state", "bytes", b"62"),
    ("state", "sealed", b"5"),
    ("state", "sequence", b"1798886962386902"),
    ("state", "sealed_bytes", b"57"),
    ("state", "holder", b""),
    ("state", "turn", b"4"),
    ("state", "current", TRIED.as_bytes()),
    ("state", "attempt", b"1"),
    ("state", "since", b"1798886962387"),
    ("state", "span", b"60000"),
    ("batches", FAILED, b"failed 1798886962132436 0 1 1798886962132"),
    ("batches", UNDECODABLE, b"undecodable 1798886962133450 1 1 1798886962133"),
    ("batches", PUT_BACK, b"back 1798886962134756 2 1 1798886962134"),
    ("batches", TRIED, b"new 1798886962386902 3 2 1798886962135"),
    ("records", FAILED, b"\0\0\0\x1c\0\0\0\x01v\0\0\0\x011\0\0\0\x01w\0\0\0\t\x92\x01\xa6failed"),
    ("records", UNDECODABLE, b"\0\0\0\x16\0\0\0\x01v\0\0\0\x011\0\0\0\x01w\0\0\0\x03\x92\x02\x07"),
    ("records", PUT_BACK, b"\0\0\0\x1e\0\0\0\x01v\0\0\0\x011\0\0\0\x01w\0\0\0\x0b\x92\x03\xa8put back"),
    ("records", TRIED, b"\0\0\0\x19\0\0\0\x01v\0\0\0\x011\0\0\0\x01w\0\0\0\x06\x92\x04\xa3tri\
                         \0\0\0\x18\0\0\0\x01v\0\0\0\x011\0\0\0\x01w\0\0\0\x05\x92\x04\xa2ed"),
    ("pushes", "2b8ed93ffc476c8a893e70df0b01b01c", b"4 1"),
];

/// The stream of the same queue: each entry's id and its field `w`.
const OLD_ENTRIES: [(&str, &[u8]); 2] = [
    ("1798886962938-0", b"\x92\x05\xa4wait"),
    ("1798886962938-1", b"\x92\x05\xa6ing \xc3\xa9"),
];

fn add_entry(redis: &Redis, id: &str, fields: &[&[u8]]) {
    let mut command = redis::cmd("XADD");
    command.arg(OLD_STREAM).arg(id).arg(fields);
    command.exec(&mut redis.connection()).unwrap();
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_queue_that_the_first_release_wrote_opens_whole() {
    let mut world = World::on_redis().await;
    for (key, field, value) in OLD_HASHES {
        let mut command = redis::cmd("HSET");
        command.arg((format!("shop:{{behind:notes}}:{key}"), field, value));
        command.exec(&mut world.redis().connection()).unwrap();
    }
    for (id, write) in OLD_ENTRIES {
        add_entry(world.redis(), id, &[b"v", b"1", b"w", write]);
    }
    let (queue, flushes) = world.start(world.queue()).await;
    let batch = |id: &str, sequence, key, text| Batch {
        id: id.into(),
        sequence,
        writes: writes(&[(key, text)]),
    };
    let put_back = batch(PUT_BACK, 1798886962134756, 3, "put back");
    assert_eq!(flushes.accept().await, put_back);
    let tried = batch(TRIED, 1798886962386902, 4, "tried");
    assert_eq!(flushes.accept().await, tried);
    let waiting = flushes.accept().await;
    assert_eq!(waiting.writes, writes(&[(5, "waiting é")]));
    assert!(waiting.sequence > tried.sequence);

    let aside = queue.set_aside().await.unwrap();
    let aside = Vec::from_iter(aside.iter().map(|b| (&*b.id, b.writes, b.is_undecodable)));
    assert_eq!(aside, [(FAILED, 1, false), (UNDECODABLE, 1, true)]);
    let numbers = world.queue().start_without_flushing::<u8, u8>().await;
    let kept = numbers.unwrap().inspect(UNDECODABLE).await.unwrap();
    assert_eq!(kept, [Some((2, 7))]);
    assert!(queue.put_back(FAILED).await.unwrap());
    let failed = batch(FAILED, 1798886962132436, 1, "failed");
    assert_eq!(flushes.accept().await, failed);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn pushes_of_format_1_keep_their_place_during_a_deploy_and_its_flushers_are_kept_out() {
    let mut world = World::on_redis().await;
    let redis = world.redis();
    redis.command(&["HSET", OLD_STATE, "format", "1"]);
    // The backlog takes several scripts to migrate.
    let fill =
        r"for _ = 1, 2500 do redis.call('XADD', KEYS[1], '*', 'v', 1, 'w', '\146\1\161a') end";
    redis.command(&["EVAL", fill, "1", OLD_STREAM]);
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    push_all(&queue, &[(1, "b")]).await;
    add_entry(world.redis(), "*", &[b"v", b"1", b"w", b"\x92\x01\xa1c"]);
    push_all(&queue, &[(1, "d")]).await;
    let (drained, flushed) = join!(queue.drain(), flushes.accept_text(2503));
    drained.unwrap();
    assert_eq!(flushed, "a".repeat(2500) + "bcd");

    let fields = ["HMGET", OLD_STATE, "format", "holder", "sealed"];
    let state: Vec<String> = world.redis().query(&fields);
    assert_eq!(state, ["1", "format 2", "2501"]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn entries_with_unknown_fields_or_types_are_set_aside_and_the_others_flushed() {
    let mut world = World::on_redis().await;
    world.redis().command(&["HSET", OLD_STATE, "format", "1"]);
    let entries: [&[&[u8]]; 6] = [
        &[b"v", b"1", b"w", b"\x92\x01\xa1a"],
        &[b"v", b"2", b"w", b"\x92\x01\xa1x"],
        &[b"v", b"1", b"w", b"\x92\x01\xa1x", b"more", b""],
        &[b"v", b"1", b"w", b"\x92\x01\x07"],
        &[b"stray", b"\xff"],
        &[b"v", b"1", b"w", b"\x92\x01\xa1b"],
    ];
    for fields in entries {
        add_entry(world.redis(), "*", fields);
    }
    let builder = world.queue().flush_timeout(Duration::from_secs(1));
    let (queue, flushes) = world.start(builder).await;
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "a")]));
    while flushes.accept().await.writes != writes(&[(1, "b")]) {}

    let aside = &queue.set_aside().await.unwrap()[0];
    assert!(aside.is_undecodable && aside.writes == 4);
    let numbers = world.queue().start_without_flushing::<u8, u8>().await;
    let kept = numbers.unwrap().inspect(&aside.id).await.unwrap();
    assert_eq!(kept, [None, None, Some((1, 7)), None]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn writes_and_batches_have_the_bytes_of_format_2() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        views: u32,
    }
    let mut world = World::on_redis().await;
    let refuse = async |_: Batch<String, Visit>| Err("refused");
    let builder = world.queue().interval(NEVER).attempts(1);
    let queue = builder.start(|_, _| (), refuse).await.unwrap();
    let visit = Visit { views: 300 };
    queue.push("home".into(), visit).await.unwrap();
    queue.drain().await.unwrap();

    let redis = world.redis();
    let stored: Vec<(Vec<u8>, f64)> = redis.query(&["ZRANGE", WRITES, "0", "-1", "WITHSCORES"]);
    let (write, position) = &stored[0];
    assert_eq!(write[..8], position.to_be_bytes());
    let pushed_at = f64::from_be_bytes(write[8..16].try_into().unwrap());
    assert_eq!(&write[16..], b"\x92\xa4home\x81\xa5views\xcd\x01\x2c");
    let id = &queue.set_aside().await.unwrap()[0].id;
    let ledger: Vec<String> = redis.query(&["ZRANGE", "shop:{behind:notes}:2:ledger", "0", "-1"]);
    let words = Vec::from_iter(ledger[0].split(' '));
    let expected = format!("failed {id} {position} {position} {position} {pushed_at}");
    assert_eq!(words[..6].join(" "), expected);
    assert!(matches!(words[6..], [_, "1", "1", "39", _]), "{words:?}");

    redis.command(&["HSET", "shop:{behind:notes}:2:state", "format", "3"]);
    let error = queue.drain().await.unwrap_err();
    assert!(error.to_string().contains("another format"), "{error}");
}
