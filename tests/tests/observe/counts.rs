use std::sync::Barrier;

use cache_runtime::{Cache, cacheable};
use futures_util::FutureExt;

#[cacheable(cluster = none, ttl = "1h")]
async fn double(n: u32) -> u32 {
    n * 2
}

fn hit(cache: &Cache, times: u64) {
    for _ in 0..times {
        assert_eq!(cache.scope(double(1)).now_or_never(), Some(2));
    }
}

#[tokio::test]
async fn hits_are_exact_as_threads_come_and_go_and_each_cache_has_its_own() {
    let (busy, quiet) = (Cache::memory(), Cache::memory());
    busy.scope(double(1)).await;
    quiet.scope(double(1)).await;
    for _ in 0..10 {
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| {
                    hit(&busy, 2000);
                    hit(&quiet, 3);
                });
            }
        });
    }
    assert_eq!((busy.stats().memory_hits, busy.stats().misses), (80_000, 1));
    assert_eq!(quiet.stats().memory_hits, 120);
}

#[tokio::test]
async fn hits_are_exact_with_more_threads_than_have_cells_of_their_own() {
    const THREADS: usize = 600;
    let (cache, all_running) = (Cache::memory(), Barrier::new(THREADS));
    cache.scope(double(1)).await;
    std::thread::scope(|threads| {
        for _ in 0..THREADS {
            threads.spawn(|| {
                hit(&cache, 1);
                all_running.wait();
                hit(&cache, 9);
            });
        }
    });
    assert_eq!(cache.stats().memory_hits, THREADS as u64 * 10);
}
