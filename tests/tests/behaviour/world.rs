//! A cache of its own for each test, on each tier.

use std::sync::{LazyLock, Once};
use std::time::Duration;

use cache_runtime::{Builder, Cache, Tag};
use cache_tests::{PATIENCE, Redis, eventually};
use futures_util::future::join_all;
use parking_lot::Mutex;

pub static REDIS: LazyLock<Redis> = LazyLock::new(Redis::start);
static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
pub enum Tier {
    Memory,
    Redis,
    RedisAlone,
}

/// Makes tests of `async fn(World)`s, in a module for each tier.
macro_rules! tests {
    (everywhere: $($test:ident),+ $(,)?) => {
        tests!(in_memory, Memory, cfg(test): $($test),+);
        tests!(shared: $($test),+);
    };
    (shared: $($test:ident),+ $(,)?) => {
        tests!(on_redis, Redis, ignore = "needs Redis: run scripts/test": $($test),+);
        tests!(on_redis_alone, RedisAlone, ignore = "needs Redis: run scripts/test": $($test),+);
    };
    (with_memory: $($test:ident),+ $(,)?) => {
        tests!(in_memory, Memory, cfg(test): $($test),+);
        tests!(on_redis, Redis, ignore = "needs Redis: run scripts/test": $($test),+);
    };
    ($module:ident, $tier:ident, $attribute:meta: $($test:ident),+) => {
        mod $module {$(
            #[test]
            #[$attribute]
            fn $test() {
                let world = $crate::world::World::new($crate::world::Tier::$tier);
                world.clone().run(Box::pin(super::$test(world)));
            }
        )+}
    };
}

#[derive(Clone)]
pub struct World {
    pub tier: Tier,
    pub namespace: String,
    /// The one that the test runs with.
    pub cache: Cache,
}

impl World {
    pub fn new(tier: Tier) -> Self {
        static LOGGING: Once = Once::new();
        LOGGING.call_once(|| tracing_subscriber::fmt().with_writer(|| Log).init());
        let namespace = match tier {
            Tier::Memory => String::new(),
            _ => unused_namespace(),
        };
        let cache = builder(tier, &namespace).connect_lazy().unwrap();
        Self {
            tier,
            namespace,
            cache,
        }
    }

    pub fn run(&self, test: std::pin::Pin<Box<dyn Future<Output = ()>>>) {
        let test = async { tokio::time::timeout(4 * PATIENCE, test).await };
        // The two kinds of runtime reach Redis by different ways, so each gets a tier.
        let mut runtime = match self.tier {
            Tier::Redis => tokio::runtime::Builder::new_multi_thread(),
            _ => tokio::runtime::Builder::new_current_thread(),
        };
        let runtime = runtime.worker_threads(2).enable_all().build().unwrap();
        let outcome = runtime.block_on(self.cache.scope(test));
        outcome.expect("the test hangs");
    }

    pub fn builder(&self) -> Builder {
        builder(self.tier, &self.namespace)
    }

    /// On Redis, a cache that shares nothing else with this one, as in another process.
    pub async fn peer(&self) -> Cache {
        match self.tier {
            Tier::Memory => self.cache.clone(),
            _ => self.builder().connect().await.unwrap(),
        }
    }

    /// The namespace's keys in Redis that match `pattern`.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        match self.tier {
            Tier::Memory => Vec::new(),
            _ => REDIS.query(&["KEYS", &format!("{}:{pattern}", self.namespace)]),
        }
    }

    /// Waits until the entries, sets and locks are gone from every tier.
    pub async fn becomes_empty(&self) {
        eventually("only the control keys are left", async || {
            let is_control = |key: &String| key.contains(":control:");
            self.cache.stats().entries == 0 && self.keys("*").iter().all(is_control)
        })
        .await;
    }
}

fn builder(tier: Tier, namespace: &str) -> Builder {
    match tier {
        Tier::Memory => Cache::builder(),
        Tier::Redis => on(&REDIS.url(), namespace),
        Tier::RedisAlone => on(&REDIS.url(), namespace).local_capacity(0),
    }
}

/// No test here is about the deadline.
pub fn on(url: &str, namespace: &str) -> Builder {
    let builder = Cache::builder().redis(url).namespace(namespace);
    builder.timeout(PATIENCE)
}

/// A namespace's first eviction waits for one lease, so many namespaces have theirs together.
fn unused_namespace() -> String {
    static READY: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut ready = READY.lock();
    if ready.is_empty() {
        *ready = block_on(join_all((0..32).map(async |_| {
            let namespace = format!("test-{:x}", fastrand::u64(..));
            let cache = on(&REDIS.url(), &namespace).connect().await.unwrap();
            cache.evict(Tag::kind("nothing")).await.unwrap();
            namespace
        })));
    }
    ready.pop().unwrap()
}

/// Runs a future on a runtime that is dropped afterwards.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(future)
}

/// Gives a future time to finish, which it must not.
pub async fn stays_pending(future: &mut (impl Future + Unpin)) {
    let outcome = tokio::time::timeout(Duration::from_millis(100), future).await;
    assert!(outcome.is_err(), "it did not wait");
}

/// Asserts that the log has one line about `function`, whichever tier's test got there first.
pub async fn warns_once(function: &str, about: &str) {
    let lines = || -> Vec<String> {
        let log = String::from_utf8(LOG.lock().clone()).unwrap();
        let lines = log.lines().filter(|line| line.contains(function));
        lines.map(String::from).collect()
    };
    eventually("the warning is logged", async || !lines().is_empty()).await;
    let lines = lines();
    assert!(lines.len() == 1 && lines[0].contains(about), "{lines:?}");
    assert!(lines[0].len() < 500, "it quotes an argument or a value");
}

struct Log;

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Asserts that `waiters` wait, while their leader is polled too, as it would be in a task of its own.
pub async fn wait_behind(leader: &mut (impl Future + Unpin), waiters: &mut (impl Future + Unpin)) {
    stays_pending(&mut futures_util::future::select(leader, waiters)).await;
}
