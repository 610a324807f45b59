//! What releases that run side by side must agree on. A change here needs a new format version.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use cache_runtime::{Cluster, Error, Tag, evicts};
use cache_tests::{PATIENCE, Redis, eventually};

use crate::log::Log;
use crate::service::{
    CONTROL_KEYS, LEASE, Row, Service, Table, builder, control_key, readers, timed,
};

#[derive(Cluster)]
struct LabelSet<'a>(&'a str, u32);

#[derive(Cluster)]
#[cluster(strict)]
struct Grant(u64);

fn hash(redis: &Redis, name: &str) -> BTreeMap<String, String> {
    redis.query(&["HGETALL", &control_key(name)])
}

/// A sorted set as `member=score` words.
fn scores(redis: &Redis, name: &str) -> String {
    let range = ["ZRANGE", &control_key(name), "0", "-1", "WITHSCORES"];
    let pairs: Vec<(String, String)> = redis.query(&range);
    let words: Vec<_> = pairs.iter().map(|(a, b)| format!("{a}={b}")).collect();
    words.join(" ")
}

fn is_hex(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|b| b"0123456789abcdef".contains(&b))
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_control_keys_and_tags_are_pinned() {
    let redis = Redis::start();
    let service = Service::connect(builder(&redis.url())).await;
    let keys: BTreeSet<String> = redis.query(&["KEYS", "*"]);
    let is_control = |key: &String| key.starts_with("shop:control:");
    let keys = BTreeSet::from_iter(keys.into_iter().filter(is_control));
    assert_eq!(keys, CONTROL_KEYS.map(control_key).into());
    assert_eq!(format!("{:?}", hash(&redis, "floors")), r#"{"*": "0"}"#);
    assert_eq!(scores(&redis, "readers"), "-=0 =inf");
    assert_eq!(
        format!("{:?}", hash(&redis, "rows")),
        r#"{"": "", "-": "0 0"}"#
    );
    assert_eq!(scores(&redis, "holds"), "=inf");
    assert_eq!(format!("{:?}", hash(&redis, "held")), r#"{"": "0"}"#);

    let cache = &service.cache;
    cache.evict((Row(42), Table)).await.unwrap();
    cache.evict(LabelSet("a:b é*", 3)).await.unwrap();
    cache.evict(Row::all()).await.unwrap();
    cache.evict(Tag::everything()).await.unwrap();
    assert_eq!(
        scores(&redis, "marks"),
        "=-1 row:42=1 row:?=1 table=1 table:?=1 \
         label_set:?=2 label_set:a%3Ab%20%C3%A9%2A:3=2 row:*=3 *=4"
    );
    let long = Tag::cluster("row", ["x".repeat(200)]).to_string();
    assert_eq!(
        long,
        format!("row:{}#b301ff7bc8114498cd3e47cdfbfe7144", "x".repeat(156))
    );

    service.warm(1).await;
    let has_acknowledged = || async { scores(&redis, "readers").ends_with("=4 =inf") };
    eventually("the reader acknowledges the head", has_acknowledged).await;
    let state = hash(&redis, "state");
    assert_eq!(
        Vec::from_iter(state.keys().cloned()).join(" "),
        "epoch floor format grace head kinds old_until published renewed resumed seen server token"
    );
    assert!(scores(&redis, "tokens").ends_with(&format!(" {}=4", state["token"])));
    assert_eq!(
        ["format", "head", "floor"].map(|field| &state[field]),
        ["2", "4", "0"]
    );
    assert_eq!(Some(&state["server"]), redis.info("master_replid").as_ref());
    assert!(is_hex(&state["epoch"]));
    let (_, row) = hash(&redis, "rows").pop_last().unwrap();
    assert!(
        row.strip_prefix("4 ").unwrap().parse::<u64>().is_ok(),
        "{row}"
    );
}

#[evicts(Grant(7), cache = service.cache)]
async fn look_while_held(service: &Service, redis: &Redis) -> anyhow::Result<(String, String)> {
    Ok((
        scores(redis, "holds"),
        hash(redis, "held")["grant:7"].clone(),
    ))
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn holds_are_pinned() {
    let redis = Redis::start();
    let service = Service::connect(builder(&redis.url())).await;
    let (holds, count) = look_while_held(&service, &redis).await.unwrap();
    let (_, hold) = holds.split_once("grant:7 ").unwrap();
    let (holder, expiry) = hold.split(' ').next().unwrap().split_once('=').unwrap();
    assert!(u64::from_str_radix(holder, 16).is_ok(), "{holds}");
    let now = redis.micros() / 1_000_000;
    assert!((now..=now + 30).contains(&(expiry.parse::<u64>().unwrap() / 1000)));
    assert_eq!(count, "1");
    assert_eq!(scores(&redis, "holds"), "=inf");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_channels_messages_are_pinned() {
    let redis = Redis::start();
    let one = Service::connect(builder(&redis.url())).await;
    let other = one.peer(builder(&redis.url())).await;
    one.warm(1).await;
    eventually("only the reader is listed", || async {
        readers(&redis) == 1
    })
    .await;
    let mut connection = redis.connection();
    let mut channel = connection.as_pubsub();
    channel.subscribe("shop:control").unwrap();
    channel.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut next = || -> String { channel.get_message().unwrap().get_payload().unwrap() };

    let before = hash(&redis, "state")["token"].clone();
    other.cache.evict(Row(1)).await.unwrap();
    let (state, push) = (hash(&redis, "state"), next());
    let header = format!("E{}:1:{} {before} ", state["epoch"], state["token"]);
    let (reply_to, contents) = push
        .strip_prefix(&header)
        .unwrap()
        .split_once('\n')
        .unwrap();
    assert!(reply_to == "*" || is_hex(reply_to), "{push}");
    assert!(contents.starts_with("row:1 row:?\n"), "{push}");

    let closed = one.database.gate.write().await;
    let release = async {
        let waiters = || one.cache.stats().lock_failures + other.cache.stats().lock_failures;
        eventually("one waits for the lock", || async { waiters() > 0 }).await;
        drop(closed);
    };
    tokio::join!(one.read(2), other.read(2), release);
    let released = std::iter::repeat_with(next).find(|message| message.starts_with('l'));
    let hash = released.as_ref().unwrap().strip_prefix('l').unwrap();
    let entry = format!("shop:1:row:2:read:{{{hash}}}");
    assert!(
        is_hex(hash) && redis.query::<bool>(&["EXISTS", &entry]),
        "{entry}"
    );
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn another_releases_reader_is_waited_for_and_its_eviction_obeyed() {
    let redis = Redis::start();
    let service = Service::connect(builder(&redis.url())).await;
    service.warm(1).await;
    eventually("only the reader is listed", || async {
        readers(&redis) == 1
    })
    .await;

    let version = service.change();
    let (state, marks) = (control_key("state"), control_key("marks"));
    let evict = "redis.call('ZADD', KEYS[2], redis.call('HINCRBY', KEYS[1], 'head', 1), 'row:1') \
        redis.call('ZADD', KEYS[3], redis.call('HGET', KEYS[1], 'head'), 'abc') \
        redis.call('HSET', KEYS[1], 'token', 'abc')";
    redis.command(&["EVAL", evict, "3", &state, &marks, &control_key("tokens")]);
    tokio::time::sleep(LEASE).await;
    assert_eq!(service.read(1).await, version);

    service.cache.shutdown().await.unwrap();
    redis.command(&["ZADD", &control_key("readers"), "1", "stranger"]);
    redis.command(&["HSET", &control_key("rows"), "stranger", "1 1"]);
    assert!(timed(service.write(1)).await.1 >= LEASE);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_namespace_of_a_later_format_is_refused_loudly_and_left_alone() {
    let redis = Redis::start();
    let log = Log("upgraded");
    let builder = log.builder(&redis.url()).timeout(Duration::from_secs(1));
    let service = Service::connect(builder.clone()).await;
    service.warm(1).await;
    let state = "upgraded:control:2:{upgraded}:state";
    redis.command(&["HSET", state, "format", "3"]);

    log.until("a later release").await;
    for error in [
        builder.connect().await.err(),
        service.cache.evict(Row(2)).await.err(),
    ] {
        let is_clear = matches!(&error, Some(Error::Refused(why)) if why.contains("later release"));
        assert!(is_clear, "{error:?}");
    }
    tokio::time::sleep(LEASE).await;
    let version = service.change();
    assert_eq!(service.read(1).await, version);
    assert_eq!(redis.query::<String>(&["HGET", state, "format"]), "3");
}
