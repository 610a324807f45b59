//! A process's copy of the marks and holds, and the rule applied to it. Tags appear as hashes.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Stamp, Verdict};

/// Seeded, so that nobody can choose ids that collide.
pub(super) fn hash(tag: &str) -> u64 {
    static SEED: LazyLock<u64> = LazyLock::new(crate::random::id);
    xxh3_64_with_seed(tag.as_bytes(), *SEED)
}

/// What Redis answers to a renewal.
#[derive(Clone, Debug)]
pub(crate) struct Update {
    pub head: Stamp,
    /// `marks` has every mark after this position.
    pub from: u64,
    pub marks: Vec<(String, u64)>,
    /// The held tags among `marks`; or all of them, if `from` is not the cursor that was sent.
    pub held: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Log {
    pub epoch: u64,
    /// `marks` has every mark after `floor` and up to `cursor`.
    pub floor: u64,
    pub cursor: u64,
    /// The latest position heard of. It passes the cursor when this process evicts.
    pub head: u64,
    pub marks: HashMap<u64, u64>,
    pub max_marks: usize,
    /// Held in Redis, by any process.
    pub held: HashSet<u64>,
    /// Held by this process, and how many times.
    pub pending: HashMap<u64, u32>,
    /// Counts changes to all of the above.
    pub tick: u64,
}

impl Log {
    pub fn new(max_marks: usize) -> Self {
        Self {
            epoch: crate::random::id(),
            floor: 0,
            cursor: 0,
            head: 0,
            marks: HashMap::default(),
            max_marks,
            held: HashSet::default(),
            pending: HashMap::default(),
            tick: 1,
        }
    }

    pub fn cursor(&self) -> Stamp {
        Stamp {
            epoch: self.epoch,
            position: self.cursor,
        }
    }

    /// The rule, for an entry with this stamp that these tags cover.
    pub fn verdict(&self, stamp: Stamp, covering: &[u64]) -> Verdict {
        let is_marked = |tag| {
            self.marks
                .get(tag)
                .is_some_and(|&mark| mark > stamp.position)
        };
        if covering.iter().any(|tag| self.pending.contains_key(tag)) {
            Verdict::Evicted
        } else if stamp.epoch != self.epoch {
            Verdict::Unknown
        } else if covering
            .iter()
            .any(|tag| is_marked(tag) || self.held.contains(tag))
        {
            Verdict::Evicted
        } else if stamp.position < self.floor {
            Verdict::Unknown
        } else {
            Verdict::Valid(Stamp {
                position: self.cursor.max(stamp.position),
                ..stamp
            })
        }
    }

    pub fn mark(&mut self, tag: u64, position: u64) {
        let mark = self.marks.entry(tag).or_default();
        *mark = position.max(*mark);
        self.head = self.head.max(position);
        if self.marks.len() > self.max_marks {
            self.trim();
        }
    }

    /// Forgets the older half of the marks, and with them every entry that they could concern.
    fn trim(&mut self) {
        let mut positions: Vec<u64> = self.marks.values().copied().collect();
        let middle = positions.len() / 2;
        let floor = self.floor.max(*positions.select_nth_unstable(middle).1);
        self.marks.retain(|_, &mut mark| mark > floor);
        self.floor = floor;
    }
}
