//! One run: faults and recoveries in turn, and then the verdict.

use std::time::{Duration, Instant};

use crate::faults::Fault;
use crate::fleet::Fleet;

/// Under it, the run says little about a cache.
const LEAST_HIT_RATE: f64 = 0.3;

pub fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    let number = text.trim().replace([',', '_'], "").parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

/// Inflicts each fault at least once, and goes on for as long as the environment asks.
pub fn check(faults: &[Fault]) {
    let seed = setting("CACHE_HISTORY_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    let least_time = Duration::from_secs(setting("CACHE_HISTORY_SECONDS").unwrap_or(3));
    let least_reads = setting("CACHE_HISTORY_READS").unwrap_or(0);
    let name = match faults {
        [fault] => format!("{fault:?}"),
        _ => "Mixed".into(),
    };
    println!("{name}: CACHE_HISTORY_SEED={seed}");

    let mut fleet = Fleet::start(faults, seed);
    let board = fleet.board;
    let reads = || board.total(|score| &score.reads);
    let stale = || board.total(|score| &score.stale);
    fleet.wait_until_working();
    let (started, mut rounds, mut faults) = (Instant::now(), 0, faults.to_vec());
    while stale() == 0 && (rounds == 0 || started.elapsed() < least_time || reads() < least_reads) {
        fleet.rng.shuffle(&mut faults);
        for fault in &faults {
            fault.inflict(&mut fleet);
            fleet.wait_until_working();
            rounds += 1;
        }
    }
    for process in &mut fleet.processes {
        assert!(process.finish().success(), "a member panicked");
    }

    let hits = board.total(|score| &score.memory_hits) + board.total(|score| &score.redis_hits);
    let hit_rate = hits as f64 / board.total(|score| &score.calls) as f64;
    println!(
        "{name}: {} reads, {} stale, {:.1}% hits, {} writes, {} failed writes, {rounds} rounds, {:.0?}",
        reads(),
        stale(),
        100.0 * hit_rate,
        board.total(|score| &score.writes),
        board.total(|score| &score.failed_writes),
        started.elapsed(),
    );
    assert_eq!(
        stale(),
        0,
        "reads were older than a write that had returned"
    );
    assert!(hit_rate > LEAST_HIT_RATE, "the cache was not working");
}
