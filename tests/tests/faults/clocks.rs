//! Redis's wall clock differs from the processes', and jumps.

use std::time::{Duration, UNIX_EPOCH};

use cache_runtime::cacheable;
use cache_tests::{Redis, eventually};

use crate::service::{Service, builder};

const TTL: Duration = Duration::from_secs(1);

#[cacheable(cluster = none, ttl = TTL, early = false, skip(service), cache = service.cache)]
async fn brief(service: &Service, id: i64) -> u64 {
    let _ = id;
    service.change()
}

fn set_clock(redis: &Redis, ahead: i64) {
    redis.set_clock(ahead);
    let there = (redis.micros() / 1_000_000).cast_signed();
    let here = UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed();
    assert!((there - here - ahead).abs() < 30, "the clock is not faked");
}

#[tokio::test]
#[ignore = "needs Redis and libfaketime: run scripts/test"]
async fn a_clock_that_is_minutes_off_or_jumps_changes_no_result() {
    let redis = Redis::with_settable_clock();
    let writer = Service::connect(builder(&redis.url())).await;
    let reader = writer.peer(builder(&redis.url())).await;
    for ahead in [600, -600] {
        reader.warm(1).await;
        let before_the_jump = brief(&writer, ahead).await;
        set_clock(&redis, ahead);
        let version = writer.write(1).await;
        assert_eq!(reader.read(1).await, version);

        // Entries that live for far less than the difference are still shared, and still expire.
        eventually("a brief entry is shared", || async {
            brief(&writer, 0).await == brief(&reader, 0).await
        })
        .await;
        let after_the_jump = brief(&writer, 0).await;
        tokio::time::sleep(TTL).await;
        assert_ne!(brief(&reader, 0).await, after_the_jump);
        assert_ne!(brief(&reader, ahead).await, before_the_jump);
    }
}
