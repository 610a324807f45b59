//! An entered `TestCache`.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use axum::{Router, body::Body, http::Request, routing::get};
use cache_runtime::{Cache, cacheable, testing::TestCache};
use cache_tower::CacheLayer;
use tower::ServiceExt;

#[cacheable(cluster = none, ttl = "1h", skip(first))]
fn remembered(first: u64) -> u64 {
    first
}

#[test]
fn parallel_tests_each_reach_their_own_cache_from_tasks_threads_and_servers() {
    let both_entered = Barrier::new(2);
    let test = async |own| {
        let cache = TestCache::new().enter();
        both_entered.wait();
        assert_eq!(remembered(own), own);
        let (task, blocking) = (async { remembered(0) }, || remembered(0));
        assert_eq!(tokio::spawn(task).await.unwrap(), own);
        assert_eq!(tokio::task::spawn_blocking(blocking).await.unwrap(), own);
        let app = Router::new().route("/", get(async || remembered(0).to_string()));
        let request = Request::new(Body::empty());
        let served = tokio::spawn(app.layer(CacheLayer::new()).oneshot(request));
        served.await.unwrap().unwrap();
        cache.assert_hits("remembered", 3);
        both_entered.wait();
    };
    thread::scope(|threads| {
        for own in [1, 2] {
            threads.spawn(move || tokio::runtime::Runtime::new().unwrap().block_on(test(own)));
        }
    });
}

#[tokio::test]
async fn a_scope_comes_before_the_entered_cache_and_a_drop_leaves_it() {
    let _outer = TestCache::new().enter();
    assert_eq!(remembered(1), 1);
    assert_eq!(Cache::memory().scope(async { remembered(2) }).await, 2);
    let inner = TestCache::new().enter();
    assert_eq!(remembered(3), 3);
    drop(inner);
    assert_eq!(remembered(4), 1);
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_sees_entries_expire_on_the_paused_clock() {
    let _cache = TestCache::new().enter();
    let task = async {
        let first = remembered(1);
        tokio::time::sleep(Duration::from_secs(3601)).await;
        [first, remembered(2)]
    };
    assert_eq!(tokio::spawn(task).await.unwrap(), [1, 2]);
}
