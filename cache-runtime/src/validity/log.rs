//! A process's copy of the marks and holds, and the rule applied to it. Tags appear as hashes.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Epoch, Position, Stamp, TagState, Verdict, judge};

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
    pub from: Position,
    pub marks: Vec<(String, Position)>,
    /// The held tags among `marks`; or all of them, if `from` is not the cursor that was sent.
    pub held: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Log {
    pub epoch: Epoch,
    /// `marks` has every mark after `floor` and up to `cursor`.
    pub floor: Position,
    pub cursor: Position,
    /// The latest position heard of. It passes the cursor when this process evicts.
    pub head: Position,
    pub marks: HashMap<u64, Position>,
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
            epoch: Epoch(crate::random::id()),
            floor: Position(0),
            cursor: Position(0),
            head: Position(0),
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
        if covering.iter().any(|tag| self.pending.contains_key(tag)) {
            return Verdict::Evicted;
        }
        let states = covering.iter().map(|tag| self.state(tag));
        judge(stamp, states, self.floor, self.cursor())
    }

    /// The earliest stamp with which an entry that these tags cover is valid now, if any is.
    pub fn oldest_valid(&self, covering: &[u64]) -> Option<Stamp> {
        let mark = |tag| match self.state(tag) {
            TagState::Marked(mark) if !self.pending.contains_key(tag) => Some(mark),
            _ => None,
        };
        let position =
            (covering.iter()).try_fold(self.floor, |last, tag| Some(last.max(mark(tag)?)))?;
        Some(Stamp {
            position,
            ..self.cursor()
        })
    }

    fn state(&self, tag: &u64) -> TagState {
        match self.held.contains(tag) {
            true => TagState::Held,
            false => TagState::Marked(self.marks.get(tag).copied().unwrap_or_default()),
        }
    }

    pub fn mark(&mut self, tag: u64, position: Position) {
        let mark = self.marks.entry(tag).or_default();
        *mark = position.max(*mark);
        self.head = self.head.max(position);
        if self.marks.len() > self.max_marks {
            self.trim();
        }
    }

    /// Forgets the older half of the marks, and with them every entry that they could concern.
    fn trim(&mut self) {
        let mut positions: Vec<_> = self.marks.values().copied().collect();
        let middle = positions.len() / 2;
        let floor = self.floor.max(*positions.select_nth_unstable(middle).1);
        self.marks.retain(|_, &mut mark| mark > floor);
        self.floor = floor;
    }
}
