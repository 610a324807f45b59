//! Asking every process which clusters it loads and evicts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::census::{Answers, has_any};
use super::{Admin, tag_of};
use crate::redis::coordinator::Question;
use crate::{Error, Tag, random, worker};

/// Asking again reaches the processes that have started since, and keeps the others counting.
const ROUND: Duration = Duration::from_secs(1);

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
        while let Some(left) = window.checked_sub(began.elapsed()) {
            self.redis.ask(id, round, Question::HotClusters).await?;
            worker::sleep(left.min(ROUND)).await;
            round += 1;
        }
        let last = self.last_round(id, round, Question::HotClusters, has_any);
        Ok(sum(last.await?))
    }
}

fn sum(answers: Answers) -> Hot {
    let (caches, mut is_exact) = (answers.reports.len(), answers.unanswered == 0);
    let mut tables = [BTreeMap::<Tag, u64>::new(), BTreeMap::new()];
    for report in answers.reports.into_values() {
        is_exact &= !report.hot_clusters.is_partial;
        for (table, counts) in tables.iter_mut().zip(report.hot_clusters.tables) {
            for (tag, count) in counts {
                let total = table.entry(tag_of(&tag)).or_default();
                *total = total.saturating_add(count);
            }
        }
    }
    let [loads, evictions] = tables.map(|table| {
        let mut counts = Vec::from_iter(table);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts
    });
    Hot {
        caches,
        loads,
        evictions,
        is_exact,
    }
}
