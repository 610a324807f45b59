//! A store that refuses some writes, and one that is down.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cache_runtime::write_behind::FlushError;
use cache_tests::PATIENCE;
use futures_util::future::try_join_all;

use crate::{NEVER, World, everywhere, push_all, writes};

everywhere! {
    only_the_rejected_writes_are_set_aside_and_the_rest_keep_their_order,
    a_store_that_is_down_parks_nothing_and_gets_everything_in_order,
    what_is_set_aside_takes_no_more_bytes_than_the_capacity,
}

async fn only_the_rejected_writes_are_set_aside_and_the_rest_keep_their_order(world: World) {
    let applied = Arc::new(Mutex::new(Vec::new()));
    let store = applied.clone();
    let builder = world.queue().interval(NEVER).flush_timeout(PATIENCE * 4);
    let queue = world.start_with(builder, move |batch| {
        let store = store.clone();
        async move {
            let text = batch.writes[0].1.clone();
            if text.contains("bad") {
                return Err(FlushError::from_sqlstate(Some("23514"), "a check failed"));
            }
            store.lock().unwrap().push((batch.sequence, text));
            Ok(())
        }
    });
    let queue = queue.await;
    let texts = Vec::from_iter((0..1000).map(|n| match n % 50 {
        7 => format!("bad {n},"),
        _ => format!("{n},"),
    }));
    for part in texts.chunks(25) {
        let pushes = part.iter().map(|text| queue.push(1, text.clone()));
        try_join_all(pushes).await.unwrap();
    }
    queue.drain().await.unwrap();

    let (bad, good): (Vec<_>, Vec<_>) = texts.into_iter().partition(|text| text.contains("bad"));
    let (sequences, applied): (Vec<_>, String) = applied.lock().unwrap().iter().cloned().unzip();
    assert_eq!(applied, good.concat());
    assert!(sequences.is_sorted_by(|a, b| a < b));
    let aside = queue.set_aside().await.unwrap();
    assert_eq!(aside.len(), bad.len());
    for (batch, text) in aside.iter().zip(bad) {
        assert_eq!(queue.inspect(&batch.id).await.unwrap(), [Some((1, text))]);
    }
}

async fn a_store_that_is_down_parks_nothing_and_gets_everything_in_order(world: World) {
    let builder = world.queue().interval(Duration::from_millis(1));
    let (queue, flushes) = world.start(builder).await;
    push_all(&queue, &[(1, "a")]).await;
    let first = flushes.refuse().await;
    push_all(&queue, &[(1, "b")]).await;
    for _ in 0..10 {
        assert_eq!(flushes.refuse().await, first);
    }
    assert_eq!(flushes.accept().await, first);
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "b")]));
    assert!(queue.set_aside().await.unwrap().is_empty());
}

async fn what_is_set_aside_takes_no_more_bytes_than_the_capacity(world: World) {
    let builder = world.queue().capacity(1024).attempts(1);
    let (queue, flushes) = world.start(builder).await;
    let mut last = None;
    for key in 0..3 {
        queue.push(key, "x".repeat(600)).await.unwrap();
        last = Some(flushes.refuse().await);
    }
    assert_eq!(Some(flushes.refuse().await), last);
    assert_eq!(queue.set_aside().await.unwrap().len(), 2);
}
