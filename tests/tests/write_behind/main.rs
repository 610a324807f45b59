//! Write-behind queues, in memory and on Redis.

mod absences;
mod crashes;
mod deploys;
mod failures;
mod flushing;
mod gauges;
mod random_crashes;
mod rejections;
mod rollbacks;
mod servers;
mod stored;

use std::time::Duration;

use cache_runtime::Cache;
use cache_runtime::write_behind::{Batch, Builder, FlushError, Queue};
use cache_tests::{PATIENCE, Redis};
use tokio::sync::{Mutex, mpsc, oneshot};

/// An interval that no test outlasts.
const NEVER: Duration = Duration::from_secs(3600);
const SOON: Duration = Duration::from_millis(10);
const WRITES: &str = "shop:{behind:notes}:2:writes";

async fn connect(url: &str) -> Cache {
    let builder = Cache::builder().namespace("shop").redis(url);
    builder.timeout(PATIENCE).connect().await.unwrap()
}

/// A process of its own as far as Redis can tell, which only pushes.
async fn pusher(url: &str) -> Queue<u8, String> {
    let builder = connect(url).await.write_behind("notes").interval(SOON);
    builder.start_without_flushing().await.unwrap()
}

/// A cache, and its server if it has one.
struct World {
    cache: Cache,
    redis: Option<Redis>,
}

impl World {
    fn in_memory() -> Self {
        let cache = Cache::memory();
        Self { cache, redis: None }
    }

    /// Another process, on a server that it does not own.
    async fn at(url: &str) -> Self {
        let cache = connect(url).await;
        Self { cache, redis: None }
    }

    async fn on_redis() -> Self {
        let redis = Redis::start();
        let (cache, redis) = (connect(&redis.url()).await, Some(redis));
        Self { cache, redis }
    }

    fn redis(&mut self) -> &mut Redis {
        self.redis.as_mut().expect("a server")
    }

    fn queue(&self) -> Builder {
        self.cache.write_behind("notes").interval(SOON)
    }

    /// Its values are joined, so that a merge shows their order.
    async fn start_with<F>(
        &self,
        builder: Builder,
        flush: impl Fn(Batch<u8, String>) -> F + Send + Sync + 'static,
    ) -> Queue<u8, String>
    where
        F: Future<Output = Result<(), FlushError>> + Send + 'static,
    {
        let join = |text: &mut String, more: String| {
            assert_ne!(more, "poison");
            text.push_str(&more);
        };
        match self.cache.namespace() {
            Some(_) => builder.start(join, flush).await.unwrap(),
            None => builder.start_in_memory(join, flush).unwrap(),
        }
    }

    /// A queue whose flushes wait for the test to answer them.
    async fn start(&self, builder: Builder) -> (Queue<u8, String>, Flushes) {
        let (sender, flushes) = mpsc::unbounded_channel();
        let flush = move |batch| {
            let (answer, verdict) = oneshot::channel();
            let _ = sender.send(Flush { batch, answer });
            async { verdict.await.unwrap_or(Err("refused".into())) }
        };
        let queue = self.start_with(builder, flush).await;
        (queue, Flushes(Mutex::new(flushes)))
    }
}

struct Flushes(Mutex<mpsc::UnboundedReceiver<Flush>>);

struct Flush {
    batch: Batch<u8, String>,
    answer: oneshot::Sender<Result<(), FlushError>>,
}

impl Flushes {
    async fn next(&self) -> Flush {
        let mut flushes = self.0.lock().await;
        let next = tokio::time::timeout(PATIENCE, flushes.recv()).await;
        next.expect("no flush came").expect("the flusher has ended")
    }

    async fn accept(&self) -> Batch<u8, String> {
        self.next().await.accept()
    }

    /// Accepts batches until their values, joined, have this length.
    async fn accept_text(&self, length: usize) -> String {
        let mut text = String::new();
        while text.len() < length {
            text.extend(self.accept().await.writes.into_iter().map(|write| write.1));
        }
        text
    }

    async fn refuse(&self) -> Batch<u8, String> {
        self.next().await.batch
    }
}

impl Flush {
    fn accept(self) -> Batch<u8, String> {
        let _ = self.answer.send(Ok(()));
        self.batch
    }

    fn reject(self) {
        let _ = self.answer.send(Err(FlushError::Rejected("bad".into())));
    }
}

fn writes(pairs: &[(u8, &str)]) -> Vec<(u8, String)> {
    pairs
        .iter()
        .map(|&(key, text)| (key, text.into()))
        .collect()
}

async fn push_all(queue: &Queue<u8, String>, pairs: &[(u8, &str)]) {
    for (key, text) in writes(pairs) {
        queue.push(key, text).await.unwrap();
    }
}

/// Runs each test in both worlds.
macro_rules! everywhere {
    ($($test:ident,)*) => {$(
        mod $test {
            #[tokio::test]
            async fn in_memory() {
                super::$test(crate::World::in_memory()).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis: run scripts/test"]
            async fn on_redis() {
                super::$test(crate::World::on_redis().await).await;
            }
        }
    )*};
}
use everywhere;
