//! The hit rate of each cached function, across the fleet.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::census::{Change, Survey};
use super::{Admin, printable};
use crate::observe::FunctionReport;
use crate::redis::coordinator::{Question, Report};
use crate::{Error, Tag};

/// A cached function, as the running caches know it. Functions with the same path count as one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Function {
    /// Its module and name, as in the label `function` of its metrics.
    pub path: String,
    /// Its calls during the survey's window.
    pub recent: Calls,
    /// Its calls since each of the caches was built.
    pub total: Calls,
    /// Whether some or all of its values stay in their process, and are not shared through Redis.
    pub stays_in_process: bool,
    /// The kinds that its attribute names.
    pub kinds: BTreeSet<Tag>,
    /// What to evict to reach all its entries, and those built from them. Of the kinds that every call
    /// names, it is the one that the fewest functions have. Without such a kind it is everything.
    pub targets: BTreeSet<Tag>,
    /// The warnings that the caches have logged about it, such as why it is not cached.
    pub warnings: BTreeSet<String>,
}

/// What answered a function's calls.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Calls {
    /// Calls answered from memory.
    pub memory_hits: u64,
    /// Calls answered from Redis.
    pub redis_hits: u64,
    /// Calls answered by another caller's load.
    pub shared_loads: u64,
    /// Calls that had to run their body.
    pub misses: u64,
    /// Sampled hits that were found stale.
    pub stale_samples: u64,
}

impl Calls {
    /// All of them.
    pub fn count(&self) -> u64 {
        let counts = [self.redis_hits, self.shared_loads, self.misses];
        counts
            .into_iter()
            .fold(self.memory_hits, u64::saturating_add)
    }

    /// The share that needed no load of its own, if there were any.
    pub fn hit_rate(&self) -> Option<f64> {
        (self.count() > 0).then(|| 1.0 - self.misses as f64 / self.count() as f64)
    }

    fn add(&mut self, counts: [u64; 5]) {
        let sums = [
            &mut self.memory_hits,
            &mut self.redis_hits,
            &mut self.shared_loads,
            &mut self.misses,
            &mut self.stale_samples,
        ];
        for (sum, count) in sums.into_iter().zip(counts) {
            *sum = sum.saturating_add(count);
        }
    }
}

impl Admin {
    /// Asks every cache for its functions' counts, before and after `window`. The functions come in
    /// the order of their paths, and include those that have not been called.
    pub async fn functions(&self, window: Duration) -> Result<Survey<Function>, Error> {
        self.survey(Question::Functions, window, sum).await
    }
}

fn sum(changes: Vec<Change>) -> Vec<Function> {
    let mut functions = BTreeMap::<String, Function>::new();
    let mut users = HashMap::<&str, HashSet<&str>>::new();
    for report in changes.iter().flat_map(|(last, _)| &last.functions) {
        for kind in &report.kinds {
            users.entry(kind).or_default().insert(&report.path);
        }
    }
    for (last, first) in &changes {
        let (now, before) = (counts_by_path(last), first.as_ref().map(counts_by_path));
        for (path, counts) in now {
            let function = functions.entry(path.into()).or_default();
            function.total.add(counts);
            if let Some(before) = &before {
                let before = before.get(path).copied().unwrap_or_default();
                (function.recent).add(std::array::from_fn(|i| counts[i].saturating_sub(before[i])));
            }
        }
        for report in &last.functions {
            let function = functions.entry(report.path.clone()).or_default();
            let kinds = report.unconditional.iter();
            let narrowest = kinds.min_by_key(|kind| users.get(kind.as_str()).map(HashSet::len));
            function.describe(report, narrowest);
        }
    }
    functions.into_values().collect()
}

fn counts_by_path(report: &Report) -> HashMap<&str, [u64; 5]> {
    let mut sums = HashMap::<_, [u64; 5]>::new();
    for function in &report.functions {
        let sum = sums.entry(&*function.path).or_default();
        *sum = std::array::from_fn(|i| sum[i].saturating_add(function.counts[i]));
    }
    sums
}

impl Function {
    fn describe(&mut self, report: &FunctionReport, narrowest: Option<&String>) {
        self.path = printable(&report.path);
        self.stays_in_process |= report.stays_in_process;
        (self.warnings).extend(report.warnings.iter().map(|text| printable(text)));
        (self.kinds).extend(report.kinds.iter().map(|kind| Tag::kind(kind)));
        (self.targets).insert(narrowest.map_or_else(Tag::everything, |kind| Tag::kind(kind)));
    }
}
