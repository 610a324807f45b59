//! Pushing, merging and shutting down, while nothing fails.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::write_behind::{Batch, FlushError};
use cache_runtime::{Cache, Cluster, Error, cacheable, evicts};
use cache_tests::PATIENCE;
use tokio::join;

use crate::{NEVER, World, everywhere, push_all, writes};

everywhere! {
    writes_to_a_key_are_merged_in_order_and_a_full_batch_goes_at_once,
    a_lone_write_is_flushed_after_the_interval,
    a_flush_runs_on_the_applications_thread_and_evicts_from_the_queues_cache,
    a_full_queue_refuses_a_push_and_keeps_what_it_took,
    a_push_into_a_full_queue_waits_for_room,
    large_writes_pushed_together_arrive_whole,
    shutting_the_cache_down_drains_and_closes_its_queues,
    dropping_the_last_handle_flushes_what_is_queued,
}

async fn writes_to_a_key_are_merged_in_order_and_a_full_batch_goes_at_once(world: World) {
    let builder = world.queue().interval(NEVER).batch_size(4);
    let (queue, flushes) = world.start(builder).await;
    push_all(&queue, &[(2, "a"), (1, "b"), (2, "c"), (2, "d"), (2, "e")]).await;
    let first = flushes.accept().await;
    assert_eq!(first.writes, writes(&[(1, "b"), (2, "acd")]));
    let (drained, second) = join!(queue.drain(), flushes.accept());
    drained.unwrap();
    assert_eq!(second.writes, writes(&[(2, "e")]));
    assert!(second.sequence > first.sequence && second.id != first.id);
}

async fn a_lone_write_is_flushed_after_the_interval(world: World) {
    let (queue, flushes) = world.start(world.queue()).await;
    push_all(&queue, &[(1, "a")]).await;
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "a")]));
}

#[derive(Cluster)]
struct Note(u8);

#[cacheable(cluster = Note(id), ttl = "1h", skip(source))]
async fn length(id: u8, source: &AtomicUsize) -> usize {
    source.load(SeqCst)
}

#[evicts(Note(batch.writes[0].0))]
async fn save(batch: Batch<u8, String>, source: &AtomicUsize) -> Result<(), FlushError> {
    source.fetch_add(batch.writes[0].1.len(), SeqCst);
    Ok(())
}

async fn a_flush_runs_on_the_applications_thread_and_evicts_from_the_queues_cache(world: World) {
    let source: &AtomicUsize = Box::leak(Box::default());
    let thread = std::thread::current().id();
    let flush = move |batch| async move {
        assert_eq!(std::thread::current().id(), thread);
        save(batch, source).await
    };
    let queue = world.start_with(world.queue().attempts(1), flush).await;
    assert_eq!(world.cache.scope(length(1, source)).await, 0);
    push_all(&queue, &[(1, "abc")]).await;
    queue.drain().await.unwrap();
    assert_eq!(world.cache.scope(length(1, source)).await, 3);
}

async fn a_full_queue_refuses_a_push_and_keeps_what_it_took(world: World) {
    let builder = world.queue().interval(NEVER).capacity(1024);
    let (queue, flushes) = world.start(builder.wait(Duration::ZERO)).await;
    let text = "x".repeat(600);
    queue.push(1, text.clone()).await.unwrap();
    let flush = flushes.next().await;
    let refused = queue.push(2, text.clone()).await;
    assert!(matches!(refused, Err(Error::QueueFull)), "{refused:?}");
    let too_large = queue.push(3, text.repeat(2)).await;
    assert!(matches!(too_large, Err(Error::InvalidWrite(_))));
    assert_eq!(flush.accept().writes, [(1, text)]);
    queue.shutdown().await.unwrap();
}

async fn a_push_into_a_full_queue_waits_for_room(world: World) {
    let builder = world.queue().capacity(1024).wait(PATIENCE);
    let (queue, flushes) = world.start(builder).await;
    let text = "x".repeat(600);
    queue.push(1, text.clone()).await.unwrap();
    let flush = flushes.next().await;
    let mut push = std::pin::pin!(queue.push(2, text.clone()));
    let early = tokio::time::timeout(Duration::from_millis(100), &mut push).await;
    assert!(early.is_err(), "{early:?}");
    flush.accept();
    push.await.unwrap();
    assert_eq!(flushes.accept().await.writes, [(2, text)]);
}

async fn large_writes_pushed_together_arrive_whole(world: World) {
    let (queue, flushes) = world.start(world.queue()).await;
    let all: Vec<_> = (0..7).map(|key| (key, "é".repeat(450_000))).collect();
    let pushes = all.iter().map(|(key, text)| queue.push(*key, text.clone()));
    futures_util::future::try_join_all(pushes).await.unwrap();
    let mut flushed = Vec::new();
    while flushed.len() < all.len() {
        let batch = flushes.accept().await;
        assert!(batch.writes.len() <= 5, "a batch ends at 4 MiB");
        flushed.extend(batch.writes);
    }
    assert!(flushed == all);
}

async fn shutting_the_cache_down_drains_and_closes_its_queues(world: World) {
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    push_all(&queue, &[(1, "a"), (1, "b")]).await;
    let cache = world.cache.clone();
    let ending = tokio::spawn(async move { cache.shutdown().await });
    let batch = flushes.accept().await;
    ending.await.unwrap().unwrap();
    assert_eq!(batch.writes, writes(&[(1, "ab")]));
    let late = queue.push(1, "c".into()).await;
    assert!(matches!(late, Err(Error::QueueClosed)));
}

async fn dropping_the_last_handle_flushes_what_is_queued(world: World) {
    let (queue, flushes) = world.start(world.queue().interval(NEVER)).await;
    push_all(&queue, &[(1, "a")]).await;
    drop(queue);
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "a")]));
    let end = tokio::time::timeout(PATIENCE, async { flushes.0.lock().await.recv().await });
    assert!(end.await.unwrap().is_none(), "the flusher ends");
}

async fn accept<V>(_: Batch<u8, V>) -> Result<(), String> {
    Ok(())
}

#[tokio::test]
async fn a_cache_without_redis_has_no_queue_unless_memory_is_asked_for() {
    let builder = Cache::memory().write_behind("views");
    let starting = tokio::spawn(builder.start(|_, _: u8| (), accept));
    let error = starting.await.unwrap().unwrap_err();
    assert!(error.to_string().contains("`start_in_memory`"), "{error}");
}

#[tokio::test]
async fn a_setting_out_of_range_is_named() {
    let queue = || Cache::memory().write_behind("views");
    for (name, builder) in [
        ("write_behind", Cache::memory().write_behind("")),
        ("interval", queue().interval(Duration::MAX)),
        ("flush_timeout", queue().flush_timeout(Duration::ZERO)),
        ("batch_size", queue().batch_size(0)),
        ("capacity", queue().capacity(10)),
        ("attempts", queue().attempts(0)),
        ("max_set_aside", queue().max_set_aside(usize::MAX)),
    ] {
        let error = builder.start_in_memory(|_, _: u8| (), accept).unwrap_err();
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[tokio::test]
async fn a_write_that_would_come_back_different_is_refused() {
    let builder = Cache::memory().write_behind("views");
    let queue = builder.start_in_memory(|_, _| (), accept).unwrap();
    queue.push(1, Some(Some(1.5))).await.unwrap();
    for value in [Some(None), Some(Some(f64::NAN))] {
        let pushed = queue.push(1, value).await;
        assert!(matches!(pushed, Err(Error::InvalidWrite(_))), "{value:?}");
    }
}
