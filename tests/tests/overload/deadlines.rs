//! Single incidents: a hiccup, an overload, a missing row, a hot cluster and a failing source.

use cache_runtime::cacheable;
use cache_runtime::testing::TestCache;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::simulation::Workload;
use crate::{ms, timed};

#[tokio::test(start_paused = true)]
async fn one_slow_query_under_deadlines_does_not_make_a_key_fail_for_ever() {
    let workload = Workload {
        hiccup: Some((0, ms(1500))),
        deadline: Some(ms(1000)),
        ..Workload::default()
    };
    let run = workload.run(true).await;
    let failed = run.calls.iter().filter(|call| !call.succeeded);
    assert!(failed.map(|call| call.at).max() < Some(ms(200)));
    assert_eq!(run.queries, 2);
}

#[tokio::test(start_paused = true)]
async fn a_query_that_hangs_with_no_deadline_is_replaced_after_a_second() {
    let workload = Workload {
        hiccup: Some((3, ms(60_000))),
        writes_per_second: 1.0,
        ..Workload::default()
    };
    let run = workload.run(true).await;
    let slow = run.calls.iter().filter(|call| call.took > ms(1200));
    assert_eq!(slow.count(), 1, "only the hung query's own caller");
}

#[tokio::test(start_paused = true)]
async fn twice_the_demand_that_max_loads_can_serve_gets_half_of_it_served() {
    let workload = Workload {
        max_loads: Some(20),
        calls_per_second: 400.0,
        keys: u64::MAX,
        deadline: Some(ms(1000)),
        ..Workload::default()
    };
    assert!(workload.run(true).await.goodput() > 0.45);
}

#[tokio::test(start_paused = true)]
async fn callers_that_queue_for_a_permit_still_share_one_load_of_each_key() {
    let workload = Workload {
        max_loads: Some(2),
        calls_per_second: 1000.0,
        keys: 20,
        length: ms(3000),
        ..Workload::default()
    };
    let run = workload.run(true).await;
    assert_eq!((run.queries, run.goodput()), (20, 1.0));
    assert!(run.percentile(100) <= ms(1100));
}

#[tokio::test(start_paused = true)]
async fn a_missing_row_or_a_hot_cluster_takes_two_loads_at_most_and_few_queries() {
    for (is_row_missing, writes_per_second) in [(true, 0.0), (false, 50.0)] {
        for request in [None, Some(ms(1))] {
            let workload = Workload {
                is_row_missing,
                writes_per_second,
                request,
                calls_per_second: 200.0,
                ..Workload::default()
            };
            let run = workload.run(true).await;
            assert!(run.percentile(100) <= ms(205), "{workload:?}");
            assert!(
                run.queries * 10 < run.calls.len() as u64,
                "{} in {workload:?}",
                run.queries
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_body_takes_twice_its_time_at_most_and_then_no_longer_than_alone() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn fails(millis: u64) -> Result<(), ()> {
        sleep(ms(millis)).await;
        Err(())
    }
    let cache = TestCache::new();
    for millis in [1000, 5000] {
        let crowd = || timed(cache.scope(join_all((0..1000).map(|_| fails(millis)))));
        assert!(crowd().await.1 <= ms(2 * millis + 20));
        assert!(crowd().await.1 <= ms(millis + 5));
    }
}

#[tokio::test(start_paused = true)]
async fn wait_is_a_real_bound() {
    #[cacheable(cluster = none, ttl = "1h", wait = "100ms")]
    async fn times_out() -> Result<(), ()> {
        sleep(ms(1000)).await;
        Err(())
    }
    let cache = TestCache::new();
    let call = async |index: u64| {
        sleep(ms(20 * index)).await;
        timed(cache.scope(times_out())).await.1
    };
    assert!(join_all((0..200).map(call)).await.into_iter().max() <= Some(ms(1105)));
}

#[tokio::test(start_paused = true)]
async fn a_load_that_outlives_its_caller_fills_the_entry() {
    #[cacheable(cluster = none, ttl = "1h", outlive_caller)]
    async fn slow() -> u64 {
        sleep(ms(300)).await;
        7
    }
    let cache = TestCache::new();
    let call = || timeout(ms(200), cache.scope(slow()));
    assert!(call().await.is_err());
    assert_eq!(call().await, Ok(7));
    cache.assert_loads("slow", 1);
}

#[tokio::test(start_paused = true)]
async fn a_load_whose_key_needs_a_task_local_stays_in_its_callers_task() {
    tokio::task_local!(static TENANT: u64);
    fn tenant() -> u64 {
        TENANT.try_with(|tenant| *tenant).unwrap_or(0)
    }
    #[cacheable(cluster = none, ttl = "1h", key(tenant()), outlive_caller)]
    async fn of_tenant() -> u64 {
        tenant()
    }
    let cache = TestCache::new();
    for tenant in [1, 2, 1] {
        assert_eq!(TENANT.scope(tenant, cache.scope(of_tenant())).await, tenant);
    }
    cache.assert_hits("of_tenant", 1);
}

#[tokio::test(start_paused = true)]
async fn the_early_reload_comes_only_near_the_end() {
    #[cacheable(cluster = none, ttl = "2s")]
    async fn reloaded() {
        sleep(ms(300)).await;
    }
    let cache = TestCache::new();
    cache.scope(reloaded()).await;
    let until_reloaded = async {
        while cache.stats().loads < 2 {
            sleep(ms(1)).await;
            cache.scope(reloaded()).await;
        }
    };
    let began_after = timed(until_reloaded).await.1 - ms(300);
    assert!(
        (ms(1340)..ms(1700)).contains(&began_after),
        "{began_after:?}"
    );
}
