//! One loader runs per key, and nobody waits for it without bound.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::pin::pin;

use cache_runtime::{Cache, Unavailable, cacheable};
use cache_tests::{PATIENCE, eventually};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tracing::{Instrument, Span};

use crate::source::Source;
use crate::world::{Tier, World, stays_pending, wait_behind};

type Outcome = Result<u64, usize>;

#[cacheable(cluster = none, ttl = "1h", wait = "1m", skip(body))]
async fn load(body: LocalBoxFuture<'_, Outcome>) -> Outcome {
    body.await
}

fn crowd<F: Future>(
    size: usize,
    call: impl Fn() -> F,
) -> impl Future<Output = Vec<F::Output>> + Unpin {
    Box::pin(join_all((0..size).map(|_| call())))
}

async fn concurrent_misses_run_the_body_once(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    source.stall(1);
    let mut calls = crowd(100, async || {
        tokio::join!(source.detail(1), peer.scope(source.detail(1)))
    });
    source.drive(&mut calls, 1).await;
    stays_pending(&mut calls).await;
    source.resume();
    assert_eq!(calls.await, [(0, 0); 100]);
    assert_eq!(source.reads(), 1);
}

async fn misses_on_many_threads_run_each_body_once(world: World) {
    let source = Source::default();
    let walk = || async {
        for id in 0..200 {
            source.detail(id).await;
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| crate::world::block_on(world.cache.scope(walk())));
        }
    });
    assert_eq!(source.reads(), 200);
}

async fn other_keys_do_not_wait_for_a_slow_load(_: World) {
    let source = Source::default();
    source.stall(1);
    let mut slow = pin!(source.detail(0));
    source.drive(&mut slow, 1).await;
    let others = join_all((1..=300).map(|id| source.detail(id)));
    let others = tokio::time::timeout(PATIENCE, others).await;
    assert_eq!(others.unwrap().len(), 300);
}

async fn one_waiter_takes_over_from_a_cancelled_leader(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    source.stall(1);
    let mut leader = Box::pin(source.detail(1));
    source.drive(&mut leader, 1).await;
    let mut waiters = crowd(20, async || {
        tokio::join!(source.detail(1), peer.scope(source.detail(1)))
    });
    wait_behind(&mut leader, &mut waiters).await;
    drop(leader);
    assert_eq!(waiters.await, [(0, 0); 20]);
    assert!(source.reads() <= 3, "more than one for each process");
}

async fn the_waiters_of_a_leader_that_panics_get_their_values(_: World) {
    let source = Source::default();
    source.stall(1);
    let panics = load(Box::pin(source.read().map(|_| panic!("in the leader"))));
    let mut leader = pin!(AssertUnwindSafe(panics).catch_unwind());
    source.drive(&mut leader, 1).await;
    let mut waiters = crowd(50, || load(Box::pin(source.read().map(Ok))));
    wait_behind(&mut leader, &mut waiters).await;
    source.resume();
    assert!(leader.await.is_err());
    assert_eq!(waiters.await, [Ok(0); 50]);
}

async fn one_waiter_takes_over_from_a_leader_that_is_never_polled_again(_: World) {
    #[cacheable(cluster = none, ttl = "1h", wait = "1m", skip(source))]
    async fn impatient(source: &Source) -> u64 {
        source.read().await
    }
    let source = Source::default();
    source.stall(1);
    let mut leader = pin!(impatient(&source));
    source.drive(&mut leader, 1).await;
    assert_eq!(crowd(50, || impatient(&source)).await, [0; 50]);
    assert_eq!(source.reads(), 2);
}

async fn the_body_sees_its_callers_task_locals_and_span(_: World) {
    tokio::task_local!(static REQUEST: u64);
    let span = tracing::info_span!("request");
    let body = async {
        assert_eq!(Span::current().id(), Some(span.id().unwrap()));
        Ok(REQUEST.get())
    };
    let call = load(Box::pin(body)).instrument(span.clone());
    assert_eq!(REQUEST.scope(7, call).await, Ok(7));
}

async fn after_an_error_the_waiters_all_go_at_once(_: World) {
    let (running, peak, has_begun) = (&Cell::new(0), &Cell::new(0), &Cell::new(false));
    let fail = |caller| async move {
        running.set(running.get() + 1);
        peak.set(peak.get().max(running.get()));
        if !has_begun.replace(true) {
            eventually("all wait", async || Cache::current().stats().waiters == 499).await;
        } else {
            eventually("all run", async || peak.get() == 499).await;
        }
        running.set(running.get() - 1);
        Err(caller)
    };
    let answers = join_all((0..500).map(|caller| load(Box::pin(fail(caller))))).await;
    assert!(answers.into_iter().eq((0..500).map(Err)));
    assert_eq!(peak.get(), 499);
}

async fn a_key_that_has_recovered_is_loaded_once_again(world: World) {
    let source = Source::default();
    assert_eq!(load(Box::pin(async { Err(0) })).await, Err(0));
    assert_eq!(load(Box::pin(source.read().map(Ok))).await, Ok(0));
    // The store reports a failure to other processes for half a second.
    eventually("a stampede is one load", async || {
        world
            .cache
            .evict(cache_runtime::Tag::everything())
            .await
            .unwrap();
        let before = source.reads();
        let slow = || async {
            let value = source.read().await;
            tokio::task::yield_now().await;
            Ok(value)
        };
        crowd(100, || load(Box::pin(slow()))).await;
        source.reads() == before + 1
    })
    .await;
}

async fn past_max_waiters_callers_run_the_body(_: World) {
    #[cacheable(cluster = none, ttl = "1h", wait = "1m", max_waiters = 5, skip(source))]
    async fn popular(source: &Source) -> u64 {
        source.read().await
    }
    let source = Source::default();
    source.stall(100);
    let mut calls = crowd(100, || popular(&source));
    source.drive(&mut calls, 95).await;
    stays_pending(&mut calls).await;
    assert_eq!(source.reads(), 95);
    source.resume();
    assert_eq!(calls.await, [0; 100]);
}

async fn overload_fail_refuses_those_past_max_waiters(world: World) {
    #[cacheable(cluster = none, ttl = "1h", wait = "1m", max_waiters = 3, overload = fail, skip(source))]
    async fn guarded(source: &Source) -> Result<u64, Unavailable> {
        Ok(source.read().await)
    }
    let source = Source::default();
    source.stall(1);
    let resume = async {
        let refused = async || world.cache.stats().refused >= 6;
        eventually("callers are refused", refused).await;
        source.resume();
    };
    let (answers, ()) = tokio::join!(crowd(10, || guarded(&source)), resume);
    assert_eq!(answers.iter().flatten().count(), 4);
    assert_eq!(source.reads(), 1);
}

async fn overload_fail_refuses_those_past_wait(world: World) {
    #[cacheable(cluster = none, ttl = "1h", wait = "50ms", overload = fail, skip(source))]
    async fn hurried(source: &Source) -> anyhow::Result<u64> {
        Ok(source.read().await)
    }
    let source = Source::default();
    source.stall(1);
    let (mut leader, peer) = (pin!(hurried(&source)), world.peer().await);
    source.drive(&mut leader, 1).await;
    let refused = tokio::select! {
        _ = &mut leader => panic!("the leader did not stall"),
        refused = peer.scope(hurried(&source)) => refused,
    };
    assert!(refused.unwrap_err().is::<Unavailable>());
    source.resume();
    assert_eq!(leader.await.unwrap(), hurried(&source).await.unwrap());
    assert_eq!(source.reads(), 1);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_stuck_load_does_not_get_another_process_refused_for_ever() {
    #[cacheable(cluster = none, ttl = "1h", wait = "200ms", overload = fail, skip(source))]
    async fn stuck(source: &Source) -> Result<u64, Unavailable> {
        Ok(source.read().await)
    }
    let world = World::new(Tier::Redis);
    world.clone().run(Box::pin(async move {
        let (source, peer) = (Source::default(), world.peer().await);
        source.stall(1);
        let mut leader = pin!(stuck(&source));
        source.drive(&mut leader, 1).await;
        let is_answered = async || peer.scope(stuck(&source)).await.is_ok();
        eventually("the other process takes over", is_answered).await;
        assert_eq!(source.reads(), 2);
    }));
}

tests!(everywhere:
    concurrent_misses_run_the_body_once,
    misses_on_many_threads_run_each_body_once,
    other_keys_do_not_wait_for_a_slow_load,
    one_waiter_takes_over_from_a_cancelled_leader,
    the_waiters_of_a_leader_that_panics_get_their_values,
    one_waiter_takes_over_from_a_leader_that_is_never_polled_again,
    the_body_sees_its_callers_task_locals_and_span,
    after_an_error_the_waiters_all_go_at_once,
    a_key_that_has_recovered_is_loaded_once_again,
    past_max_waiters_callers_run_the_body,
    overload_fail_refuses_those_past_max_waiters,
    overload_fail_refuses_those_past_wait,
);
