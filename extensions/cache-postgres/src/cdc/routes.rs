//! The targets of each table in the stream, which the upkeep writes and the reader looks up.

use std::collections::HashMap;

use super::plan::Plan;
use super::target::Target;

#[derive(Default)]
pub(super) struct Routes {
    known: HashMap<u32, Vec<Target>>,
    /// The whole kinds of the partitioned tables, whose new partitions are streamed at once.
    unknown: Vec<Target>,
    /// How often the stream has named what may be a new partition. One can be filled, read and
    /// dropped between two reviews, so the next review evicts for it even if it finds no change.
    pub sightings: u64,
    /// How many of the sightings a review has evicted for.
    pub reviewed_sightings: u64,
}

impl Routes {
    pub fn update(&mut self, plan: &Plan) {
        self.known.clear();
        self.unknown.clear();
        for table in &plan.tables {
            for oid in &table.family {
                let targets = self.known.entry(oid.0).or_default();
                targets.extend_from_slice(&table.targets);
            }
            if table.is_partitioned {
                self.unknown.extend(table.kinds().map(Target::whole));
            }
        }
    }

    /// Notes that the stream has named a table.
    pub fn sight(&mut self, oid: u32) {
        self.sightings += u64::from(!self.known.contains_key(&oid) && !self.unknown.is_empty());
    }

    pub fn awaits_review(&self) -> bool {
        self.reviewed_sightings < self.sightings
    }

    /// An unknown table that is no partition has left the rules, or its replacement has a gap.
    pub fn targets(&self, oid: u32) -> &[Target] {
        self.known.get(&oid).unwrap_or(&self.unknown)
    }
}
