//! Searches seeded random workloads for one that breaks the rule.
//!
//! `CACHE_TEST_MIXES` sets how many are tried, and `CACHE_TEST_SEED` the first one's seed.

use crate::ms;
use crate::simulation::Workload;

/// A cache learns that waiting does not pay from the callers that it has failed, so one round of them
/// in a few hundred can time out.
const GOODPUT_MARGIN: f64 = 0.02;

/// Enough that chance, in which of the failing loads were shared, stays within the margin.
const CALLS: f64 = 2000.0;

fn random_workload(seed: u64) -> Option<Workload> {
    let mut random = fastrand::Rng::with_seed(seed);
    let body = ms(random.choice([5, 20, 100, 300, 1000])?);
    let per_body = |count: f64| count / body.as_secs_f64();
    let calls_per_body = random.choice([1.0, 3.0, 10.0])?;
    Some(Workload {
        seed,
        body,
        length: body.mul_f64(CALLS / calls_per_body),
        calls_per_second: per_body(calls_per_body),
        keys: random.choice([1, 1, 3])?,
        deadline: (random.choice([None, None, Some(1.2), Some(1.6), Some(2.2), Some(5.0)])?)
            .map(|times| body.mul_f64(times)),
        error_share: random.choice([0.0, 0.0, 0.01, 0.1, 0.5, 1.0])?,
        is_row_missing: random.u8(..4) == 0,
        writes_per_second: per_body(random.choice([0.0, 0.05, 0.3, 1.0, 5.0])?),
        request: random.choice([None, None, Some(ms(1)), Some(body / 2)])?,
        is_redis_away: random.u8(..8) == 0,
        ..Workload::default()
    })
}

#[tokio::test(start_paused = true)]
async fn no_steady_workload_is_much_worse_with_the_cache() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let (first, count) = (
        setting("CACHE_TEST_SEED", 0),
        setting("CACHE_TEST_MIXES", 40),
    );
    let (mut broken, mut worst_ratio, mut worst_loss) = (Vec::new(), 0.0, 0.0);
    for workload in (first..first + count).filter_map(random_workload) {
        let (plain, cached) = (workload.run(false).await, workload.run(true).await);
        let ratio = cached.percentile(99).div_duration_f64(plain.percentile(99));
        let loss = plain.goodput() - cached.goodput();
        (worst_ratio, worst_loss) = (ratio.max(worst_ratio), loss.max(worst_loss));
        if ratio > 2.5 || loss > GOODPUT_MARGIN || cached.queries > plain.queries {
            broken.push(format!("p99 {ratio:.2}x, goodput -{loss:.3}: {workload:?}"));
        }
    }
    println!(
        "{count} workloads: p99 up to {worst_ratio:.2}x, goodput down by up to {worst_loss:.4}"
    );
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
