//! What a run's calls and queries add up to, and whether that is good enough.

use std::time::Duration;

use crate::cases::{Case, Trouble};

/// How many times the plain function's latency is acceptable.
const SLOWDOWN: f64 = 2.5;
const RECOVERY: Duration = Duration::from_secs(2);

pub struct Call {
    pub arrival: Duration,
    /// How long after its arrival the process got round to making it. The latency includes this.
    pub lag: Duration,
    pub latency: Duration,
    /// It was answered in time, and not with an error.
    pub is_good: bool,
}

pub struct Figures {
    /// Good calls a second.
    pub goodput: f64,
    pub p50: Duration,
    pub p99: Duration,
    pub queries: usize,
    /// From the trouble's end to the arrival of the last call that still suffered.
    pub recovery: Duration,
    /// The worst of any call. More than a few milliseconds means that the machine was too busy.
    pub lag: Duration,
}

impl Figures {
    /// `queries` has the arrival of each query's call.
    pub fn of(case: &Case, calls: &[Call], queries: &[Duration], uses_redis: bool) -> Self {
        let measured = || calls.iter().filter(|call| call.arrival < case.measured());
        let mut latencies: Vec<_> = measured().map(|call| call.latency).collect();
        latencies.sort_unstable();
        let percentile = |share: usize| latencies[(latencies.len() - 1) * share / 100];
        let suffered = |call: &&Call| !call.is_good || call.latency > case.query.mul_f64(SLOWDOWN);
        let mut last = calls.iter().filter(suffered).map(|call| call.arrival).max();
        if uses_redis && case.trouble == Trouble::RedisOutage {
            // An outage is over only when every call hits again.
            last = last.max(queries.iter().copied().max());
        }
        let good = measured().filter(|call| call.is_good).count();
        Self {
            goodput: good as f64 / case.measured().as_secs_f64(),
            lag: calls.iter().map(|call| call.lag).max().unwrap_or_default(),
            p50: percentile(50),
            p99: percentile(99),
            queries: queries.iter().filter(|&&at| at < case.measured()).count(),
            recovery: last.unwrap_or_default().saturating_sub(case.lasts),
        }
    }

    /// The ways in which these figures fall short, beside the plain function's.
    pub fn shortfalls(&self, case: &Case, plain: &Self) -> Vec<&'static str> {
        let is_steady = !matches!(case.trouble, Trouble::Hiccup(_));
        let is_stampede = case.trouble == Trouble::ColdStart;
        let checks = [
            (is_steady && self.p99 > plain.p99.mul_f64(SLOWDOWN), "p99"),
            (is_steady && self.goodput < plain.goodput, "goodput"),
            (is_steady && self.queries > plain.queries, "queries"),
            (is_stampede && self.queries as u64 > case.keys, "stampede"),
            (self.recovery > RECOVERY, "recovery"),
        ];
        let failed = checks.into_iter().filter(|&(has_failed, _)| has_failed);
        failed.map(|(_, name)| name).collect()
    }
}
