//! Functions that are not async.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use cache_runtime::testing::TestCache;
use cache_runtime::{Cache, Cluster, Unavailable, block_on, cacheable, deferred, evicts};
use cache_tests::{PATIENCE, Proxy, Redis, eventually_blocking};
use tokio::runtime::Builder;

use crate::{Project, run, runs, two_processes};

#[cacheable(cluster = Project(id), ttl = "1h")]
fn read(id: u64) -> u64 {
    run()
}

#[evicts(Project(id))]
fn write(id: u64) {}

fn with<T>(cache: &Cache, call: impl FnOnce() -> T) -> T {
    block_on(cache.scope(async { call() }))
}

#[test]
fn reads_and_writes_need_no_runtime() {
    #[evicts(Project(id), on = ok, refill = read(id))]
    fn write_through(id: u64, is_ok: bool) -> Result<(), ()> {
        is_ok.then_some(()).ok_or(())
    }

    let _cache = TestCache::new().enter();
    assert_eq!([read(1), read(2), read(1)], [1, 2, 1]);
    write(1);
    assert_eq!([read(1), read(2)], [3, 2]);
    write_through(1, false).unwrap_err();
    assert_eq!(read(1), 3);
    write_through(1, true).unwrap();
    assert_eq!((runs(), read(1)), (4, 4));
}

#[test]
fn a_write_that_panics_still_evicts_and_one_may_return_a_borrow() {
    #[evicts(Project(1))]
    fn first(rows: &mut [u64]) -> &mut u64 {
        &mut rows[0]
    }

    let _cache = TestCache::new().enter();
    assert_eq!((read(1), *first(&mut [7]), read(1)), (1, 7, 2));
    std::panic::catch_unwind(|| *first(&mut [])).unwrap_err();
    assert_eq!(read(1), 3);
}

#[test]
fn deferred_evicts_after_a_synchronous_transaction() {
    let cache = TestCache::new().enter();
    block_on(deferred(async {
        write(1);
        cache.assert_not_evicted(Project(1));
    }));
    cache.assert_evicted(Project(1));
}

#[test]
fn threads_that_miss_together_run_the_body_once() {
    #[cacheable(cluster = none, ttl = "1h", skip(loads))]
    fn slow(loads: &AtomicU64) -> u64 {
        thread::sleep(Duration::from_millis(50));
        loads.fetch_add(1, SeqCst)
    }

    let (cache, loads, start) = (Cache::memory(), AtomicU64::new(0), Barrier::new(8));
    thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                start.wait();
                assert_eq!(with(&cache, || slow(&loads)), 0);
            });
        }
    });
}

#[test]
fn a_load_that_raced_a_write_is_not_served() {
    #[cacheable(cluster = Project(1), ttl = "1h", skip(meanwhile))]
    fn racing(meanwhile: &dyn Fn()) -> u64 {
        let row = run();
        meanwhile();
        row
    }

    let cache = TestCache::new().enter();
    let write_elsewhere = || {
        thread::scope(|threads| drop(threads.spawn(|| with(&cache, || write(1)))));
    };
    assert_eq!([racing(&write_elsewhere), racing(&|| ())], [1, 2]);
}

#[tokio::test]
async fn clusters_pass_up_between_synchronous_and_async_calls() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn middle() -> u64 {
        read(1)
    }
    #[cacheable(cluster = none, ttl = "1h")]
    fn outer() -> u64 {
        block_on(middle())
    }
    #[cacheable(cluster = none, ttl = "1h")]
    async fn on_another_thread() -> u64 {
        cache_runtime::spawn_blocking(outer).await.unwrap()
    }

    let cache = TestCache::new().enter();
    assert_eq!([outer(), on_another_thread().await, outer()], [1, 1, 1]);
    cache.assert_loads("blocking::outer", 1);
    write(1);
    assert_eq!([outer(), on_another_thread().await], [2, 2]);
}

#[tokio::test]
async fn a_task_that_has_spent_its_budget_can_still_wait_for_another_thread() {
    #[cacheable(cluster = none, ttl = "1h", wait = "1h", skip(has_begun))]
    fn slow(has_begun: mpsc::Sender<()>) -> u64 {
        has_begun.send(()).unwrap();
        thread::sleep(Duration::from_millis(50));
        7
    }

    let (cache, (has_begun, begun)) = (TestCache::new().enter(), mpsc::channel());
    let (other, unused) = (cache.clone(), has_begun.clone());
    thread::spawn(move || with(&other, || slow(has_begun)));
    begun.recv().unwrap();
    while tokio::task::coop::has_budget_remaining() {
        tokio::task::coop::consume_budget().await;
    }
    assert_eq!(slow(unused), 7);
    cache.assert_loads("blocking::slow", 1);
}

#[tokio::test]
async fn a_read_does_not_wait_for_the_permit_of_a_task_that_it_blocks() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn endless() -> u64 {
        std::future::pending().await
    }
    #[cacheable(cluster = none, ttl = "1h", wait = "1h")]
    fn patient() -> u64 {
        7
    }

    let _cache = TestCache::with(Cache::builder().max_loads(1)).enter();
    tokio::spawn(endless());
    tokio::task::yield_now().await;
    assert_eq!(patient(), 7);
}

#[test]
fn a_strict_write_is_refused_in_an_outage() {
    #[derive(Cluster)]
    #[cluster(strict)]
    struct Grants;

    #[evicts(Grants)]
    fn revoke() -> Result<u64, Unavailable> {
        Ok(run())
    }

    let cache = TestCache::new().enter();
    assert_eq!(revoke().unwrap(), 1);
    let _outage = cache.outage();
    assert!(revoke().is_err() && runs() == 1);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_write_in_one_process_has_reached_the_other_when_it_returns() {
    let redis = Redis::start();
    let [reader, writer] = block_on(two_processes(&redis));
    let race = move || {
        with(&writer, || write(1));
        let read = || with(&reader, || read(1));
        for _ in 0..20 {
            eventually_blocking("the reader hits", || read() == read());
            let old = read();
            with(&writer, || write(1));
            assert_ne!(read(), old);
        }
    };
    race();
    // The same in a task, which blocks its runtime's only thread.
    for mut runtime in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let race = race.clone();
        runtime
            .block_on(runtime.spawn(async move { race() }))
            .unwrap();
    }
    let keys: Vec<String> = redis.query(&["KEYS", "*"]);
    assert!(keys.iter().all(|key| key.contains(":control:")), "{keys:?}");
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_read_neither_waits_for_redis_nor_serves_without_a_lease() {
    let redis = Redis::start();
    let [writer, _] = block_on(two_processes(&redis));
    let proxy = Proxy::start(redis.port());
    let builder = Cache::builder().redis(proxy.url()).namespace("functions");
    let reader = block_on(builder.timeout(PATIENCE).connect()).unwrap();
    let read = || with(&reader, || read(1));
    eventually_blocking("the reader hits", || read() == read());
    let old = read();
    proxy.stall();
    with(&writer, || write(1));
    let started = Instant::now();
    assert_eq!([read(), read()], [old + 1, old + 2]);
    assert!(started.elapsed() < PATIENCE / 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn waiters_that_block_every_worker_do_not_keep_the_load_from_finishing() {
    #[cacheable(cluster = none, ttl = "1h", wait = "1h", skip(cache), cache = cache)]
    fn query(cache: &Cache) {
        let answer = tokio::time::sleep(Duration::from_millis(50));
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(answer));
    }

    let (cache, (sender, answers)) = (Cache::memory(), mpsc::channel());
    for _ in 0..8 {
        let (cache, sender) = (cache.clone(), sender.clone());
        tokio::spawn(async move {
            query(&cache);
            sender.send(())
        });
    }
    (0..8).for_each(|_| answers.recv_timeout(PATIENCE).unwrap());
}
