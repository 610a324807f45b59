//! Asking every process which clusters it loads and evicts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Admin, tag_of};
use crate::{Error, Tag, random, worker};

/// Asking again reaches the processes that have started since, and keeps the others counting.
const ROUND: Duration = Duration::from_secs(1);
/// How long the processes have for their last report.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

/// What the caches of a namespace did while [`Admin::hot`] watched.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hot {
    /// How many caches reported.
    pub caches: usize,
    /// Bodies run, under each cluster that their function names. The most come first.
    pub loads: Vec<(Tag, u64)>,
    /// Evictions of each target, with both ends of a hold. The most come first.
    pub evictions: Vec<(Tag, u64)>,
    /// If false, the counts may be too low: a cache saw more clusters than it reports, or its last
    /// report did not come.
    pub is_exact: bool,
}

impl Admin {
    /// Has every cache of the namespace count its loads and evictions by cluster, for `window`.
    pub async fn hot(&self, window: Duration) -> Result<Hot, Error> {
        self.redis.overview().await?;
        let (id, began, mut round) = (random::id(), Instant::now(), 0);
        self.redis.ask_hot_clusters(id, round).await?;
        while let Some(left) = window.checked_sub(began.elapsed()) {
            worker::sleep(left.min(ROUND)).await;
            round += 1;
            self.redis.ask_hot_clusters(id, round).await?;
        }
        let (ended, last) = (Instant::now(), format!("{round}\n"));
        loop {
            worker::sleep(POLL).await;
            let reports = self.redis.read_hot_clusters(id).await?;
            let are_last = reports.iter().all(|report| report.starts_with(&last));
            if (are_last && !reports.is_empty()) || ended.elapsed() > GRACE {
                return Ok(sum(&reports, are_last));
            }
        }
    }
}

fn sum(reports: &[String], mut is_exact: bool) -> Hot {
    let mut tables = [BTreeMap::<Tag, u64>::new(), BTreeMap::new()];
    for line in reports.iter().flat_map(|report| report.lines().skip(1)) {
        let mut add = || {
            let mut words = line.split(' ');
            let table = tables.get_mut(words.next()?.parse::<usize>().ok()?)?;
            let count = words.next()?.parse().ok()?;
            let total = table.entry(tag_of(words.next()?)).or_default();
            *total = total.saturating_add(count);
            Some(())
        };
        is_exact &= add().is_some();
    }
    let [loads, evictions] = tables.map(|table| {
        let mut counts = Vec::from_iter(table);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts
    });
    Hot {
        caches: reports.len(),
        loads,
        evictions,
        is_exact,
    }
}
