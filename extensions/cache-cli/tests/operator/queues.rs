//! Write-behind queues and Bloom filters.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cache_runtime::Error;
use cache_runtime::write_behind::{Batch, FlushError};
use cache_tests::{Redis, eventually};

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_batch_that_is_set_aside_is_listed_inspected_and_then_put_back_or_discarded() {
    type Notes = BTreeMap<u8, String>;
    let redis = Redis::start();
    let (url, cache) = (redis.url(), service(&redis.url(), "shop").await);
    let store = Arc::new((AtomicBool::new(false), Mutex::new(Vec::new())));
    let shared = store.clone();
    let flush = move |batch: Batch<u64, Notes>| {
        let (accepts, keys) = &*shared;
        std::future::ready(match accepts.load(SeqCst) {
            true => {
                (keys.lock().unwrap()).extend(batch.writes.iter().map(|write| write.0));
                Ok(())
            }
            false => Err(FlushError::Rejected("no such page".into())),
        })
    };
    let queue = cache.write_behind("page notes");
    let queue = queue.start(|old, new| *old = new, flush).await.unwrap();
    for key in [1, 2] {
        let notes = Notes::from([(7, "\x1b[2J\u{9b}é".into())]);
        queue.push(key, notes).await.unwrap();
    }
    queue.drain().await.unwrap();

    let fix = "fix: cachectl queue inspect 'page notes'";
    for command in [&["queue", "list"][..], &["status"], &["doctor"]] {
        assert_says(&cachectl(&url, command), &["has set aside 2 batches", fix]);
    }
    let batches = as_json(&url, &["queue", "inspect", "page notes"]);
    let [first, second] = [0, 1].map(|i| batches["batches"][i]["id"].as_str().unwrap());
    assert_eq!(
        cachectl(&url, &["queue", "inspect", "page notes", first]),
        "{\"key\":1,\"value\":{\"7\":\"\\u001b[2J\\u009bé\"}}\n"
    );

    let before = keys(&redis, "shop:{behind*");
    for (arguments, words) in [
        (&["page ntoes", "--all"][..], "did you mean 'page notes'?"),
        (&["page notes", first, "0123"], "no batch 0123"),
        (&["page notes"], "<BATCH>"),
    ] {
        let refused = run(&url, &[&["queue", "discard"], arguments].concat());
        assert_eq!(refused.code, 2);
        assert_says(&refused.err, &[words]);
    }
    assert_eq!(keys(&redis, "shop:{behind*"), before);
    assert_eq!(queue.set_aside().await.unwrap().len(), 2);

    store.0.store(true, SeqCst);
    let discarded = as_json(&url, &["queue", "discard", "page notes", second]);
    assert_eq!(discarded["batches"][0], second);
    let text = cachectl(&url, &["queue", "put-back", "page notes", "--all"]);
    assert_eq!(text, "Put back 1 batch.\n");
    queue.drain().await.unwrap();
    assert_eq!(*store.1.lock().unwrap(), [1]);
    assert_says(&cachectl(&url, &["doctor"]), &["ok queues"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_queue_is_stuck_without_a_flusher_or_with_a_failing_one_and_needs_persistence() {
    let redis = Redis::start();
    let (url, cache) = (redis.url(), service(&redis.url(), "shop").await);
    let views = || {
        cache
            .write_behind("views")
            .interval(Duration::from_millis(5))
    };
    let pusher = views().start_without_flushing().await.unwrap();
    pusher.push(1_u64, 1_u64).await.unwrap();
    pusher.shutdown().await.unwrap();
    let text = cachectl(&url, &["queue", "list"]);
    assert_says(&text, &["views 1", "is stuck: no process flushes it"]);

    let fail = async |_: Batch<u64, u64>| Err("the store is down");
    let _flusher = views().start(|sum, more| *sum += more, fail).await.unwrap();
    let is_stuck = || async { cachectl(&url, &["queue", "list"]).contains("tries") };
    eventually("the tries are counted", is_stuck).await;

    redis.command(&[
        "CONFIG",
        "SET",
        "maxmemory",
        "64mb",
        "maxmemory-policy",
        "allkeys-lru",
    ]);
    let report = run(&url, &["doctor"]);
    assert_eq!(report.code, 1);
    assert_says(
        &report.out,
        &["may drop queued writes", "fix: CONFIG SET appendonly yes"],
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_filter_that_is_reset_lets_every_id_pass() {
    let redis = Redis::start();
    let (url, cache) = (redis.url(), service(&redis.url(), "shop").await);
    let filter = cache.bloom_filter("user ids", 100, 0.01).unwrap();
    let filter = filter.longest_write(Duration::ZERO);
    filter.rebuild(async |_| Ok::<_, Error>(())).await.unwrap();
    assert_eq!(as_json(&url, &["filter", "list"])["filters"][0], "user ids");
    let mistyped = run(&url, &["filter", "reset", "user id"]);
    assert_says(&mistyped.err, &["did you mean 'user ids'?"]);
    assert!(mistyped.code == 2 && !filter.may_contain(1).await);

    cachectl(&url, &["filter", "reset", "user ids"]);
    assert!(filter.may_contain(1).await);
}
