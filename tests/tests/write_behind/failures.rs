//! Flushes that fail, and the batches that are set aside.

use std::time::Duration;

use cache_runtime::Error;
use tokio::join;

use crate::{NEVER, World, everywhere, push_all, writes};

everywhere! {
    a_failed_batch_comes_again_unchanged_before_any_later_write,
    a_batch_that_keeps_failing_is_set_aside_and_can_be_put_back,
    past_the_limit_a_failing_batch_stays_in_line_until_another_is_discarded,
    a_panic_in_the_flush_is_a_failure_and_one_in_the_merge_ends_the_batch,
    a_flush_that_hangs_is_dropped_and_tried_again,
    a_shutdown_says_how_many_writes_it_left,
}

async fn a_failed_batch_comes_again_unchanged_before_any_later_write(world: World) {
    let (queue, flushes) = world.start(world.queue()).await;
    push_all(&queue, &[(1, "a")]).await;
    let first = flushes.refuse().await;
    push_all(&queue, &[(1, "b")]).await;
    assert_eq!(flushes.refuse().await, first);
    assert_eq!(flushes.accept().await, first);
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "b")]));
}

async fn a_batch_that_keeps_failing_is_set_aside_and_can_be_put_back(world: World) {
    let (queue, flushes) = world.start(world.queue().attempts(2)).await;
    push_all(&queue, &[(1, "a")]).await;
    let failed = flushes.refuse().await;
    assert!(!queue.discard(&failed.id).await.unwrap(), "it is still due");
    push_all(&queue, &[(1, "b")]).await;
    assert_eq!(flushes.refuse().await, failed);
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "b")]));

    let listed = queue.set_aside().await.unwrap();
    let [only] = &listed[..] else {
        panic!("{listed:?}")
    };
    assert_eq!((&only.id, only.writes), (&failed.id, 1));
    assert!(!only.is_undecodable);
    let contents = queue.inspect(&only.id).await.unwrap();
    assert_eq!(contents, [Some((1, "a".into()))]);

    assert!(!queue.put_back("no such id").await.unwrap());
    assert!(queue.put_back(&only.id).await.unwrap());
    assert_eq!(flushes.refuse().await, failed);
    assert_eq!(flushes.accept().await, failed);
    queue.shutdown().await.unwrap();
    assert!(queue.set_aside().await.unwrap().is_empty());
}

async fn past_the_limit_a_failing_batch_stays_in_line_until_another_is_discarded(world: World) {
    let builder = world.queue().attempts(1).max_set_aside(1).batch_size(1);
    let (queue, flushes) = world.start(builder).await;
    push_all(&queue, &[(1, "a"), (1, "b"), (1, "c")]).await;
    let (first, second) = (flushes.refuse().await, flushes.refuse().await);
    assert_eq!(flushes.refuse().await, second);
    let third_try = flushes.next().await;
    assert_eq!(queue.set_aside().await.unwrap().len(), 1);
    assert!(queue.discard(&first.id).await.unwrap());
    drop(third_try);
    assert_eq!(flushes.refuse().await, second);
    assert_eq!(flushes.accept().await.writes, writes(&[(1, "c")]));
    assert_eq!(queue.set_aside().await.unwrap()[0].id, second.id);
}

async fn a_panic_in_the_flush_is_a_failure_and_one_in_the_merge_ends_the_batch(world: World) {
    let builder = world.queue().interval(NEVER).attempts(1).batch_size(2);
    let queue = world.start_with(builder, |batch| async move {
        assert_ne!(batch.writes[0].0, 2);
        Ok(())
    });
    let queue = queue.await;
    push_all(&queue, &[(1, "a"), (1, "poison"), (3, "b"), (2, "c")]).await;
    queue.drain().await.unwrap();
    let listed = queue.set_aside().await.unwrap();
    assert_eq!(listed.len(), 1);
    let contents = queue.inspect(&listed[0].id).await.unwrap();
    assert_eq!(contents, [Some((2, "c".into()))]);
}

async fn a_flush_that_hangs_is_dropped_and_tried_again(world: World) {
    let builder = world.queue().flush_timeout(Duration::from_millis(500));
    let (queue, flushes) = world.start(builder).await;
    push_all(&queue, &[(1, "a")]).await;
    let hung = flushes.next().await;
    assert_eq!(flushes.accept().await, hung.batch);
    assert!(hung.answer.is_closed());
}

async fn a_shutdown_says_how_many_writes_it_left(world: World) {
    let builder = world.queue().interval(NEVER);
    let builder = builder.flush_timeout(Duration::from_secs(2));
    let (queue, flushes) = world.start(builder).await;
    push_all(&queue, &[(1, "a"), (2, "b")]).await;
    let (ended, _) = join!(queue.shutdown(), flushes.refuse());
    assert!(matches!(ended, Err(Error::Unflushed(2))), "{ended:?}");
}
