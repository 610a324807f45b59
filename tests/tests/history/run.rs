//! One run: faults and recoveries in turn, and then the verdict.

use std::time::{Duration, Instant};

use cache_tests::Host;

use crate::board::Board;
use crate::faults::Fault;
use crate::fleet::{Fleet, wait_for_more};

/// Under it, the run says little about a cache.
const LEAST_HIT_RATE: f64 = 0.3;
/// The hit rate after a recovery is taken over this many calls.
const RECOVERED_CALLS: u64 = 500;

pub fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    let number = text.trim().replace([',', '_'], "").parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

/// Inflicts each fault at least once, and goes on for as long as the environment asks.
pub fn check(host: Option<Host>, bystanders: usize, faults: &[Fault]) {
    let seed = setting("CACHE_HISTORY_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    let least_time = Duration::from_secs(setting("CACHE_HISTORY_SECONDS").unwrap_or(3));
    let least_reads = setting("CACHE_HISTORY_READS").unwrap_or(0);
    let least_writes = setting("CACHE_HISTORY_WRITES").unwrap_or(0);
    let name = match (host, faults) {
        (Some(host), _) => format!("{host:?}"),
        (_, [fault]) => format!("{fault:?}"),
        _ if bystanders > 0 => "Large fleet".into(),
        _ => "Mixed".into(),
    };
    println!("{name}: CACHE_HISTORY_SEED={seed}");

    let mut fleet = Fleet::start(host, bystanders, faults, seed);
    let board = fleet.board;
    let reads = || board.total(|score| &score.reads);
    let stale = || board.total(|score| &score.stale);
    fleet.wait_until_working();
    let (started, mut rounds, mut faults) = (Instant::now(), 0, faults.to_vec());
    let writes = || board.total(|score| &score.writes);
    let is_short =
        || started.elapsed() < least_time || reads() < least_reads || writes() < least_writes;
    let mut after_recovery = [0; 2];
    while stale() == 0 && (rounds == 0 || is_short()) {
        fleet.rng.shuffle(&mut faults);
        for fault in &faults {
            fault.inflict(&mut fleet);
            fleet.wait_until_working();
            let before = hits_and_calls(board);
            wait_for_more(board, "calls go on", |score| &score.calls, RECOVERED_CALLS);
            let after = hits_and_calls(board);
            after_recovery = [0, 1].map(|i| after_recovery[i] + after[i] - before[i]);
            rounds += 1;
        }
    }
    for process in &mut fleet.processes {
        assert!(process.finish().success(), "a member panicked");
    }

    let [hit_rate, recovered_rate] =
        [hits_and_calls(board), after_recovery].map(|[hits, calls]| hits as f64 / calls as f64);
    println!(
        "{name}: {} reads, {} stale, {:.1}% hits, {:.1}% after recovery, {} writes, \
         {} failed writes of which {} counted, {rounds} rounds, {:.0?}",
        reads(),
        stale(),
        100.0 * hit_rate,
        100.0 * recovered_rate,
        writes(),
        board.total(|score| &score.failed_writes),
        board.total(|score| &score.outage_writes),
        started.elapsed(),
    );
    assert_eq!(
        stale(),
        0,
        "reads were older than a write that had returned"
    );
    // A crowd of writers evicts each row before it has been read many times.
    let least_rate = LEAST_HIT_RATE / if least_writes > 0 { 10.0 } else { 1.0 };
    assert!(hit_rate > least_rate, "the cache was not working");
    assert!(
        recovered_rate > least_rate / 2.0,
        "the cache did not recover"
    );
}

fn hits_and_calls(board: &Board) -> [u64; 2] {
    let hits = board.total(|score| &score.memory_hits) + board.total(|score| &score.redis_hits);
    [hits, board.total(|score| &score.calls)]
}
