//! Interleaved rounds, and the loops that are timed.

use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cache_runtime::{Builder, Cache};
use tokio::runtime::Runtime;

/// As `#[tokio::main]` makes it: one worker for each core.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

pub type Contender<'a> = (&'static str, &'a dyn Fn() -> f64);

/// Runs each contender once to warm up and then `rounds` times, taking turns, and gives the medians.
pub fn race(rounds: usize, contenders: &[Contender<'_>]) -> Vec<(&'static str, f64)> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for ((_, run), samples) in contenders.iter().zip(&mut samples) {
            let sample = run();
            samples.extend((round > 0).then_some(sample));
        }
    }
    contenders
        .iter()
        .zip(samples)
        .map(|((name, _), samples)| (*name, median(samples)))
        .collect()
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Nanoseconds a call on each of `threads`, which go round the same `keys` keys out of step.
pub fn per_call<F: Future>(
    threads: u64,
    keys: u64,
    calls: u64,
    call: impl Fn(u64) -> F + Sync,
) -> f64 {
    let barrier = std::sync::Barrier::new(threads as usize);
    let run = |thread: u64| {
        RUNTIME.block_on(async {
            barrier.wait();
            let (started, mut key) = (Instant::now(), thread * keys / threads);
            // A prime, so that every key is visited, and not in the order in which they were stored.
            let step = 7919 % keys;
            for _ in 0..calls {
                key += step;
                key -= if key >= keys { keys } else { 0 };
                black_box(call(black_box(key)).await);
            }
            started.elapsed().as_nanos() as f64 / calls as f64
        })
    };
    // New threads take the cores in turn, as the contenders take their rounds, and one core may be slower.
    if threads == 1 {
        return run(0);
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads)
            .map(|thread| scope.spawn(move || run(thread)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("no panic"))
            .fold(0.0, f64::max)
    })
}

/// Thousands of calls a second from `callers` tasks. Every call in the process gets a new number.
pub fn throughput<F>(callers: usize, call: impl Fn(u64) -> F + Copy + Send + 'static) -> f64
where
    F: Future<Output: Send> + Send,
{
    const ROUND: Duration = Duration::from_millis(300);
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let (started, first) = (Instant::now(), NEXT.load(Relaxed));
    let caller = move || async move {
        while started.elapsed() < ROUND {
            black_box(call(NEXT.fetch_add(1, Relaxed)).await);
        }
    };
    let tasks: Vec<_> = (0..callers).map(|_| RUNTIME.spawn(caller())).collect();
    RUNTIME
        .block_on(futures_util::future::try_join_all(tasks))
        .expect("no panic");
    (NEXT.load(Relaxed) - first) as f64 / started.elapsed().as_secs_f64() / 1000.0
}

pub fn on_redis(url: &str) -> Builder {
    Cache::builder().namespace("bench").redis(url)
}

/// Connects and installs the cache, and waits out the one lease that a new namespace costs.
pub fn install(builder: Builder) -> anyhow::Result<Cache> {
    let cache = RUNTIME.block_on(builder.connect())?;
    cache.install()?;
    RUNTIME.block_on(cache.evict(crate::values::Project(u64::MAX)))?;
    Ok(cache)
}
