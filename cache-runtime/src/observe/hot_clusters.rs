//! Loads and evictions by cluster, counted only while an operator keeps asking for them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Instant;
use crate::cluster::TagSet;
use crate::{Tag, clock};

/// A count that nobody has asked about for this long is over.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_AT_ONCE: usize = 4;
const MAX_COUNTED: usize = 4096;
const MAX_REPORTED: usize = 256;

#[derive(Clone, Copy)]
pub(crate) enum Counted {
    Load,
    Eviction,
}

/// The counts so far, as a process reports them.
#[derive(Default)]
pub(crate) struct HotCounts {
    /// The most frequent tags, for loads and then for evictions.
    pub tables: [Vec<(String, u64)>; 2],
    /// Whether they leave something out.
    pub is_partial: bool,
}

#[derive(Default)]
pub(crate) struct HotClusters {
    is_on: AtomicBool,
    running: Mutex<Vec<Count>>,
}

struct Count {
    id: u64,
    until: Instant,
    tables: [Table; 2],
}

/// The Misra-Gries summary: a count is never too high, and no frequent tag is lost.
#[derive(Default)]
struct Table {
    counts: HashMap<Tag, u64>,
    has_overflowed: bool,
}

impl Table {
    fn add(&mut self, tag: &Tag) {
        if let Some(count) = self.counts.get_mut(tag) {
            *count += 1;
        } else if self.counts.len() < MAX_COUNTED {
            self.counts.insert(tag.clone(), 1);
        } else {
            self.has_overflowed = true;
            self.counts.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
    }
}

impl HotClusters {
    pub fn count(&self, what: Counted, tags: &TagSet) {
        if !self.is_on.load(Relaxed) {
            return;
        }
        let mut running = self.running.lock();
        self.end_forgotten(&mut running);
        for tally in &mut *running {
            for tag in tags.iter() {
                // A function with a handle gives each entry a tag, which is not one of its clusters.
                if matches!(what, Counted::Eviction) || tag.kind_name() != "@" {
                    tally.tables[what as usize].add(tag);
                }
            }
        }
    }

    /// Begins a count or keeps it going, and returns its counts so far.
    pub fn report(&self, id: u64) -> Option<HotCounts> {
        let mut running = self.running.lock();
        self.end_forgotten(&mut running);
        if running.iter().all(|tally| tally.id != id) && running.len() < MAX_AT_ONCE {
            let (until, tables) = Default::default();
            running.push(Count { id, until, tables });
        }
        let tally = running.iter_mut().find(|tally| tally.id == id)?;
        tally.until = clock::after(PATIENCE);
        self.is_on.store(true, Relaxed);
        let mut report = HotCounts::default();
        for (what, table) in tally.tables.iter().enumerate() {
            let mut counts: Vec<_> = table.counts.iter().collect();
            report.is_partial |= table.has_overflowed || counts.len() > MAX_REPORTED;
            if counts.len() > MAX_REPORTED {
                counts.select_nth_unstable_by_key(MAX_REPORTED, |&(_, &count)| Reverse(count));
            }
            let top = counts.into_iter().take(MAX_REPORTED);
            report.tables[what] = top.map(|(tag, count)| (tag.to_string(), *count)).collect();
        }
        Some(report)
    }

    fn end_forgotten(&self, running: &mut Vec<Count>) {
        running.retain(|tally| !clock::until(tally.until).is_zero());
        self.is_on.store(!running.is_empty(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frequent_cluster_stands_out_of_any_number_of_others_in_bounded_space() {
        let tally = HotClusters::default();
        let load = |id: u32| tally.count(Counted::Load, &TagSet::of(Tag::cluster("a", [id])));
        load(0);
        assert_eq!(tally.report(1).unwrap().tables[0], []);
        (1..=50_000).for_each(|id| load(if id % 100 == 0 { 0 } else { id }));
        assert!(tally.running.lock()[0].tables[0].counts.len() <= MAX_COUNTED);
        let report = tally.report(1).unwrap();
        let loads = &report.tables[0];
        assert!(report.is_partial && loads.len() <= MAX_REPORTED);
        let count = loads.iter().find(|(tag, _)| tag == "a:0").unwrap().1;
        assert!((480..=500).contains(&count), "{count}");
    }
}
