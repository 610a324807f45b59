//! Loads that would never end if they were waited for.

use cache_runtime::cacheable;
use cache_runtime::testing::TestCache;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::sleep;

use crate::{ms, timed};

/// Takes 100 ms, and then loads the keys of `path` in the same way.
#[cacheable(cluster = none, ttl = "1h", skip(path))]
async fn follow(_key: u64, path: &'static [u64]) {
    sleep(ms(100)).await;
    if let [next, rest @ ..] = path {
        boxed(*next, rest).await;
    }
}

fn boxed(key: u64, path: &'static [u64]) -> BoxFuture<'static, ()> {
    follow(key, path).boxed()
}

#[tokio::test(start_paused = true)]
async fn a_body_that_calls_its_own_key_does_not_wait_for_itself() {
    let took = timed(TestCache::new().scope(follow(1, &[1]))).await.1;
    assert!(took <= ms(205), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn two_keys_that_load_each_other_do_not_wait_for_each_other() {
    let cache = TestCache::new();
    let [one, other] = [follow(1, &[2]), follow(2, &[1])].map(|f| tokio::spawn(cache.scope(f)));
    let took = timed(async { (one.await.unwrap(), other.await.unwrap()) })
        .await
        .1;
    assert!(took <= ms(205), "{took:?}");
}

#[tokio::test(start_paused = true)]
async fn a_load_that_is_parked_in_a_buffered_stream_is_not_waited_for() {
    let consume = async {
        let load = async |key| match key {
            0 => sleep(ms(10)).await,
            key => follow(key, &[]).await,
        };
        let mut loads = stream::iter([0, 1]).map(load).buffered(2);
        loads.next().await;
        timed(follow(1, &[])).await.1
    };
    let took = TestCache::new().scope(consume).await;
    assert!(took <= ms(115), "{took:?}");
}
