//! Bounds a group of entries by count, for values whose size in bytes is not known.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

/// The most entries that one group may have in memory.
#[derive(Clone, Copy)]
pub(crate) struct Quota {
    /// Identifies the group. A program has a fixed number of them.
    pub group: usize,
    pub limit: usize,
}

/// The hashes that each group has most recently been given. Some may have left the table since.
#[derive(Default)]
pub(super) struct Quotas(HashMap<usize, Members>);

#[derive(Default)]
struct Members {
    oldest_first: VecDeque<u64>,
    all: HashSet<u64>,
}

impl Quotas {
    /// Counts `hash` towards its group, and returns the hash that must leave to make room for it.
    pub(super) fn admit(&mut self, quota: Quota, hash: u64) -> Option<u64> {
        let members = self.0.entry(quota.group).or_default();
        if members.all.insert(hash) {
            members.oldest_first.push_back(hash);
        }
        if members.all.len() <= quota.limit {
            return None;
        }
        let oldest = members.oldest_first.pop_front()?;
        members.all.remove(&oldest);
        Some(oldest)
    }
}
