use std::sync::Arc;
use std::time::Duration;

use cache_runtime::{Cache, Unavailable, cacheable, evicts};
use serde::{Deserialize, Serialize};

use crate::{Project, cached, eventually, run, runs};

const HOUR: Duration = Duration::from_hours(1);

#[test]
fn a_ttl_can_come_from_the_arguments_or_the_value() {
    #[cacheable(cluster = none, ttl = Duration::from_millis(millis))]
    async fn by_argument(millis: u64) -> u32 {
        run()
    }

    #[cacheable(cluster = none, ttl = |token| Duration::from_millis(token.1))]
    async fn by_value(millis: u64) -> anyhow::Result<(u32, u64)> {
        Ok((run(), millis))
    }

    cached(async {
        assert_eq!(
            [
                by_argument(3_600_000).await,
                by_value(3_600_000).await.unwrap().0
            ],
            [1, 2]
        );
        let (first, second) = (by_argument(5).await, by_value(5).await.unwrap());
        eventually(async || by_argument(5).await != first).await;
        eventually(async || by_value(5).await.unwrap() != second).await;
        assert_eq!(
            [
                by_argument(3_600_000).await,
                by_value(3_600_000).await.unwrap().0
            ],
            [1, 2]
        );
    });
}

#[test]
fn unless_and_err_ttl_choose_what_is_kept() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Status(u16);

    #[cacheable(cluster = none, ttl = "1h", unless = |rows| rows.len() != 1, err_ttl = |error| (error.0 == 404).then_some(HOUR))]
    async fn fetch(status: u16) -> Result<Vec<u32>, Status> {
        match (status, run()) {
            (200, number) => Ok(vec![number]),
            (204, _) => Ok(Vec::new()),
            _ => Err(Status(status)),
        }
    }

    cached(async {
        for (status, expected_runs) in [(200, 1), (204, 2), (404, 1), (500, 2)] {
            let before = runs();
            assert_eq!(fetch(status).await, fetch(status).await);
            assert_eq!(runs() - before, expected_runs, "{status}");
        }
    });
}

#[test]
fn stale_if_error_serves_the_expired_value_when_the_body_fails() {
    #[cacheable(cluster = none, ttl = "5ms", stale_if_error = "1h")]
    async fn flaky() -> anyhow::Result<u32> {
        anyhow::ensure!(run() == 1);
        Ok(1)
    }

    cached(eventually(async || {
        flaky().await.unwrap() == 1 && runs() > 2
    }));
}

#[test]
fn local_and_trusted_values_need_fewer_traits() {
    struct Handle(u32);

    #[derive(Serialize, Deserialize)]
    struct Incomparable(u32);

    #[cacheable(cluster = none, ttl = "1h", local, weight = |handle| handle.0 as usize)]
    async fn weighed() -> Arc<Handle> {
        Arc::new(Handle(run()))
    }

    #[cacheable(cluster = none, ttl = "1h", local)]
    async fn measured() -> (&'static str, u32) {
        ("run", run())
    }

    #[cacheable(cluster = none, ttl = "1h", trust_serde)]
    async fn trusted() -> Incomparable {
        Incomparable(run())
    }

    cached(async {
        for _ in 0..2 {
            assert_eq!(
                [weighed().await.0, measured().await.1, trusted().await.0],
                [1, 2, 3]
            );
        }
    });
}

#[test]
fn a_weight_above_the_limit_leaves_the_value_uncached() {
    #[cacheable(cluster = none, ttl = "1h", weight = |text| text.len() << 30)]
    async fn heavy() -> String {
        run().to_string()
    }

    cached(async { assert_eq!([heavy().await, heavy().await], ["1", "2"]) });
}

#[test]
fn the_cache_option_wins_over_the_scope() {
    struct Service {
        cache: Arc<Cache>,
    }

    impl Service {
        #[cacheable(cluster = Project(1), ttl = "1h", skip(self), cache = self.cache)]
        async fn read(&self) -> u32 {
            run()
        }

        #[evicts(Project(1), cache = self.cache)]
        async fn write(self) {}
    }

    cached(async {
        let [first, second] = [(); 2].map(|()| Service {
            cache: Arc::new(Cache::memory()),
        });
        assert_eq!(
            [first.read().await, second.read().await, first.read().await],
            [1, 2, 1]
        );
        Service {
            cache: first.cache.clone(),
        }
        .write()
        .await;
        assert_eq!([first.read().await, second.read().await], [3, 2]);
    });
}

#[test]
fn with_overload_fail_a_caller_that_waits_too_long_is_refused() {
    #[cacheable(cluster = none, ttl = "1h", wait = "10ms", max_waiters = 5, overload = fail)]
    async fn stuck() -> anyhow::Result<u32> {
        run();
        std::future::pending().await
    }

    cached(async {
        let error = tokio::select! {
            biased;
            _ = stuck() => unreachable!(),
            second = stuck() => second.unwrap_err(),
        };
        assert!(error.is::<Unavailable>());
        assert_eq!(runs(), 1);
    });
}

mod facade {
    pub use cache_runtime as cache;
}

#[test]
fn codecs_constants_and_a_re_exported_runtime_are_accepted() {
    const VERSION: u64 = 3;

    #[cacheable(cluster = none, ttl = HOUR, codec = json, version = VERSION, offline = HOUR, early = false, crate = facade::cache)]
    async fn json() -> u32 {
        run()
    }

    #[cacheable(cluster = none, ttl = "1h 30m", codec = cache_runtime::codec::Bincode, overload = run,)]
    async fn bincode() -> u32 {
        run()
    }

    cached(async {
        assert_eq!(
            [json().await, bincode().await, json().await, bincode().await],
            [1, 2, 1, 2]
        );
    });
}
