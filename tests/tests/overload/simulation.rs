//! One workload with open-loop arrivals, run on the plain function or the cached one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{Cache, Cluster, cacheable, evicts};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::ms;

#[derive(Cluster)]
struct Table;

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub seed: u64,
    pub length: Duration,
    pub calls_per_second: f64,
    pub keys: u64,
    pub body: Duration,
    /// How long the query that has this number takes instead.
    pub hiccup: Option<(u64, Duration)>,
    pub deadline: Option<Duration>,
    pub error_share: f64,
    pub is_row_missing: bool,
    pub writes_per_second: f64,
    /// Each call is made this far into a request scope.
    pub request: Option<Duration>,
    pub max_loads: Option<usize>,
    pub is_redis_away: bool,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            seed: 1,
            length: ms(10_000),
            calls_per_second: 100.0,
            keys: 1,
            body: ms(100),
            hiccup: None,
            deadline: None,
            error_share: 0.0,
            is_row_missing: false,
            writes_per_second: 0.0,
            request: None,
            max_loads: None,
            is_redis_away: false,
        }
    }
}

pub struct Call {
    pub at: Duration,
    pub took: Duration,
    pub succeeded: bool,
}

pub struct Run {
    pub calls: Vec<Call>,
    pub queries: u64,
}

impl Run {
    /// The share of the calls that succeeded in time.
    pub fn goodput(&self) -> f64 {
        self.calls.iter().filter(|call| call.succeeded).count() as f64 / self.calls.len() as f64
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        let mut times: Vec<_> = self.calls.iter().map(|call| call.took).collect();
        times.sort();
        times[(times.len() - 1) * percent / 100]
    }
}

struct Source {
    workload: Workload,
    version: AtomicU64,
    queries: AtomicU64,
    /// Decides for each call whether a query of its own would fail, the same in both runs.
    random: Mutex<fastrand::Rng>,
}

impl Source {
    async fn plain(&self, fails: bool) -> Result<Option<u64>, ()> {
        let (version, number) = (self.version.load(SeqCst), self.queries.fetch_add(1, SeqCst));
        let hiccup = self.workload.hiccup.filter(|&(slow, _)| slow == number);
        sleep(hiccup.map_or(self.workload.body, |(_, time)| time)).await;
        match fails {
            true => Err(()),
            false => Ok((!self.workload.is_row_missing).then_some(version)),
        }
    }

    #[cacheable(cluster = Table, ttl = "1h", skip(self, fails))]
    async fn cached(&self, _key: u64, fails: bool) -> Result<Option<u64>, ()> {
        self.plain(fails).await
    }

    #[evicts(Table, in_transaction = false)]
    async fn write(&self) {
        self.version.fetch_add(1, SeqCst);
    }

    async fn call(&self, is_cached: bool, key: u64, fails: bool) -> (bool, Duration) {
        if let Some(prelude) = self.workload.request {
            sleep(prelude).await;
        }
        let (started, least) = (Instant::now(), self.version.load(SeqCst));
        let call = async {
            match is_cached {
                true => self.cached(key, fails).await,
                false => self.plain(fails).await,
            }
        };
        let result = timeout(self.workload.deadline.unwrap_or(ms(600_000)), call).await;
        if let Ok(Ok(Some(version))) = result {
            assert!(version >= least, "a stale read in {:?}", self.workload);
        }
        (matches!(result, Ok(Ok(_))), started.elapsed())
    }
}

/// The times of a Poisson process.
fn arrivals(seed: u64, per_second: f64, length: Duration) -> impl Iterator<Item = Duration> {
    let (mut random, mut seconds) = (fastrand::Rng::with_seed(seed), 0.0);
    std::iter::from_fn(move || {
        seconds -= (1.0 - random.f64()).ln() / per_second;
        (seconds < length.as_secs_f64()).then(|| Duration::from_secs_f64(seconds))
    })
}

impl Workload {
    pub async fn run(self, is_cached: bool) -> Run {
        let builder = Cache::builder();
        let cache = TestCache::with(match self.max_loads {
            Some(count) => builder.max_loads(count),
            None => builder,
        });
        let _outage = self.is_redis_away.then(|| cache.outage());
        let source = Arc::new(Source {
            workload: self,
            version: 0.into(),
            queries: 0.into(),
            random: fastrand::Rng::with_seed(self.seed).into(),
        });
        let (start, writer) = (Instant::now(), source.clone());
        let writes = tokio::spawn(cache.scope(async move {
            for at in arrivals(self.seed + 1, self.writes_per_second, self.length) {
                sleep_until(start + at).await;
                writer.write().await;
            }
        }));
        let mut calls = JoinSet::new();
        for at in arrivals(self.seed + 2, self.calls_per_second, self.length) {
            sleep_until(start + at).await;
            let (source, cache) = (source.clone(), Cache::clone(&cache));
            let (key, fails) = {
                let mut random = source.random.lock();
                (random.u64(..self.keys), random.f64() < self.error_share)
            };
            calls.spawn(async move {
                let call = source.call(is_cached, key, fails);
                let (succeeded, took) = match self.request {
                    Some(_) => cache.request(call).await,
                    None => cache.scope(call).await,
                };
                Call {
                    at,
                    took,
                    succeeded,
                }
            });
        }
        let calls = calls.join_all().await;
        writes.await.unwrap();
        assert_eq!(cache.stats().waiters, 0);
        let queries = source.queries.load(SeqCst);
        Run { calls, queries }
    }
}
