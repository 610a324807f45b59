//! What a call leaves to be done after it has returned.

use std::sync::Mutex;
use std::time::Duration;

use cache_runtime::cacheable;
use cache_tests::{Process, Proxy, Redis, Role, eventually};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize, Serializer};
use tokio::runtime::Runtime;

use crate::service::{Row, builder};

#[cacheable(cluster = Row(id), ttl = "1h", skip(during))]
async fn text(id: u64, length: usize, during: impl FnOnce()) -> String {
    during();
    "x".repeat(length)
}

/// How many entries, members of the set of `Row(1)` and locks there are.
fn counts(redis: &Redis) -> [usize; 3] {
    let keys = |pattern| redis.query::<Vec<String>>(&["KEYS", pattern]).len();
    let members = redis.query(&["ZCARD", "shop:set:1:row:1"]);
    [keys("shop:1:*"), members, keys("shop:lock:*")]
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_call_returns_before_its_entry_is_stored_and_shutdown_waits_for_that() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let cache = builder(&proxy.url()).connect().await.unwrap();
    cache.scope(text(1, 10_000, || proxy.stall())).await;
    assert_eq!(counts(&redis)[..2], [0, 0]);
    // The lease takes one round trip to give back, and the entry and its listing take two.
    proxy.heal();
    proxy.delay(Duration::from_millis(30));
    cache.shutdown().await.unwrap();
    assert_eq!(counts(&redis), [1, 1, 0]);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_process_that_exits_without_shutdown_stores_its_entries_first() {
    if let Some(role) = Role::current() {
        // A `main` ends in the same way, by dropping its runtime and then the process.
        Runtime::new().unwrap().block_on(async {
            let cache = builder(&role.name).connect().await.unwrap();
            cache.scope(text(1, 10_000, || ())).await;
        });
        std::process::exit(0);
    }
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    proxy.delay(Duration::from_millis(5));
    // A busy machine can outlast the limit on an exit.
    cache_tests::eventually_blocking("the entry is stored and listed", || {
        redis.command(&["FLUSHALL"]);
        assert!(Process::spawn(&proxy.url()).finish().success());
        counts(&redis) == [1, 1, 0]
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_value_is_checked_after_its_call_has_returned_and_stays_here_if_it_fails() {
    /// Decoding waits while the test holds it.
    static GATE: Mutex<()> = Mutex::new(());

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Page {
        #[serde(serialize_with = "lower", deserialize_with = "gated")]
        text: String,
    }
    fn lower<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&text.to_lowercase())
    }
    fn gated<'de, D: serde::Deserializer<'de>>(input: D) -> Result<String, D::Error> {
        let text = String::deserialize(input)?;
        drop((text.len() > 1000).then(|| GATE.lock()));
        Ok(text)
    }
    #[cacheable(cluster = Row(1), ttl = "1h")]
    async fn page(letter: char) -> Page {
        let text = letter.to_string().repeat(10_000);
        Page { text }
    }

    let redis = Redis::start();
    let cache = builder(&redis.url()).connect().await.unwrap();
    for (letter, stored) in [('A', 0), ('a', 1)] {
        let closed = GATE.lock();
        let call = cache.scope(page(letter));
        let page = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(call));
        assert!(page.text.starts_with(letter));
        drop(closed);
        redis.await_stores("shop");
        eventually("only a faithful value is stored", async || {
            counts(&redis) == [stored, stored, 0]
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn callers_wait_once_the_backlog_is_full() {
    const CALLS: u64 = 12;
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let cache = builder(&proxy.url()).connect().await.unwrap();
    let all_have_locks = tokio::sync::Barrier::new(CALLS as usize);

    #[cacheable(cluster = Row(1), ttl = "1h", skip(barrier, proxy))]
    async fn large(id: u64, barrier: &tokio::sync::Barrier, proxy: &Proxy) -> String {
        barrier.wait().await;
        proxy.stall();
        "x".repeat(7 << 20)
    }
    let calls = (0..CALLS).map(|id| cache.scope(large(id, &all_have_locks, &proxy)));
    let mut calls: futures_util::stream::FuturesUnordered<_> = calls.collect();
    // Nine of them fit in 64 MiB.
    for _ in 0..9 {
        calls.next().await;
    }
    let tenth = tokio::time::timeout(Duration::from_millis(100), calls.next()).await;
    assert!(tenth.is_err(), "it did not wait");
    proxy.heal();
    assert_eq!(calls.count().await, 3);
}
