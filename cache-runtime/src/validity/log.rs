//! A process's copy of the marks and holds, and the rule applied to it. Tags appear as hashes.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Epoch, Position, Stamp, TagState, Verdict, judge};
use crate::cluster::{folded, is_wide, kind_of};

/// Seeded, so that nobody can choose ids that collide.
static SEED: LazyLock<u64> = LazyLock::new(crate::random::id);

/// The hash of a tag as it is marked.
#[inline]
pub(super) fn hash(mark: &str) -> u64 {
    match is_wide(mark) {
        true => hash_of_kind(mark),
        false => xxh3_64_with_seed(mark.as_bytes(), *SEED),
    }
}

/// The hash of the tag that names the whole of this tag's kind, or the namespace if this one does.
#[inline]
fn hash_of_kind(tag: &str) -> u64 {
    xxh3_64_with_seed(kind_of(tag).as_bytes(), SEED.rotate_left(1) ^ 1)
}

/// The hash of the mark that evicting this tag makes.
#[inline]
pub(super) fn hash_as_mark(tag: &str) -> u64 {
    hash(folded(tag).as_deref().unwrap_or(tag))
}

/// The hashes of the tags that `cluster::covering` gives for the text of a list, without making their texts.
#[inline]
pub(super) fn hashes(tags: &str) -> SmallVec<[u64; 8]> {
    static EVERYTHING: LazyLock<u64> = LazyLock::new(|| hash("*"));
    let mut hashes = SmallVec::new();
    for tag in tags.split_ascii_whitespace() {
        hashes.push(hash_as_mark(tag));
        hashes.push(hash_of_kind(tag));
    }
    hashes.push(*EVERYTHING);
    hashes
}

/// What Redis answers to a renewal, or pushes.
#[derive(Clone, Debug)]
pub(crate) struct Update<'a> {
    pub head: Stamp,
    /// `marks` has every mark after this position.
    pub from: Position,
    pub marks: Vec<(&'a str, Position)>,
    /// The held tags among `marks`; or all of them, if `from` is not the cursor that was sent.
    pub held: Vec<&'a str>,
    /// Whether another server sent the last update. If so, a new epoch is due to a failover or a
    /// restart, and not to somebody who meant to empty the cache.
    pub is_from_new_server: bool,
}

/// How many ended epochs are kept, so that their entries can still be judged.
const MAX_EARLIER: usize = 3;
/// Past this many kinds, trimmed marks raise the floor of the whole epoch.
const MAX_FLOORS: usize = 1024;

#[derive(Debug)]
pub(super) struct Log {
    pub current: History,
    /// The epochs just before it, oldest first, of which this process knows every eviction that
    /// returned.
    earlier: Vec<History>,
    pub cursor: Position,
    /// The latest position heard of. It passes the cursor when this process evicts.
    pub head: Position,
    max_marks: usize,
    /// Held by this process, and how many times.
    pub pending: HashMap<u64, u32>,
    /// Counts changes to all of the above.
    pub tick: u64,
}

/// The evictions of one epoch.
#[derive(Debug)]
pub(super) struct History {
    pub epoch: Epoch,
    /// `marks` has every mark after this and after its kind's floor, up to the cursor.
    pub floor: Position,
    /// By the tag that names the whole kind.
    kind_floors: HashMap<u64, Position>,
    marks: HashMap<u64, Mark>,
    /// Held in Redis, by any process.
    pub held: HashSet<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    position: Position,
    /// The tag that names the whole of this tag's kind.
    kind: u64,
}

impl Log {
    pub fn new(max_marks: usize) -> Self {
        Self {
            current: History::new(Epoch(crate::random::id())),
            earlier: Vec::new(),
            cursor: Position(0),
            head: Position(0),
            max_marks,
            pending: HashMap::default(),
            tick: 1,
        }
    }

    pub fn cursor(&self) -> Stamp {
        Stamp {
            epoch: self.current.epoch,
            position: self.cursor,
        }
    }

    /// The rule, for an entry with this stamp that these tags cover. An entry of an earlier epoch must
    /// pass it there, and in each later epoch as if it had been loaded at that epoch's start.
    pub fn verdict(&self, stamp: Stamp, covering: &[u64]) -> Verdict {
        if covering.iter().any(|tag| self.pending.contains_key(tag)) {
            return Verdict::Evicted;
        }
        let histories = self.earlier.iter().chain([&self.current]);
        let (mut verdict, mut position) = (Verdict::Unknown, stamp.position);
        for history in histories.skip_while(|history| history.epoch != stamp.epoch) {
            let at = |position| Stamp {
                epoch: history.epoch,
                position,
            };
            let states = covering.iter().map(|tag| history.state(tag));
            verdict = judge(
                at(position),
                states,
                history.floor_of(covering),
                at(self.cursor),
            );
            if !matches!(verdict, Verdict::Valid(_)) {
                break;
            }
            position = Position(0);
        }
        verdict
    }

    /// The earliest stamp of this epoch with which an entry that these tags cover is valid now, if
    /// any is.
    pub fn oldest_valid(&self, covering: &[u64]) -> Option<Stamp> {
        let mark = |tag| match self.current.state(tag) {
            TagState::Marked(mark) if !self.pending.contains_key(tag) => Some(mark),
            _ => None,
        };
        let floor = self.current.floor_of(covering);
        let position = (covering.iter()).try_fold(floor, |last, tag| Some(last.max(mark(tag)?)))?;
        Some(Stamp {
            position,
            ..self.cursor()
        })
    }

    /// The position of the last eviction of any of these tags that is still known.
    pub fn last_mark(&self, covering: &[u64]) -> Option<Position> {
        let marks = covering
            .iter()
            .filter_map(|tag| self.current.marks.get(tag));
        marks.map(|mark| mark.position).max()
    }

    /// `adopts` says that the entries of the epoch that ends can still be judged.
    pub fn begin_epoch(&mut self, epoch: Epoch, adopts: bool) {
        let ended = std::mem::replace(&mut self.current, History::new(epoch));
        self.earlier.push(ended);
        let kept = if adopts { MAX_EARLIER } else { 0 };
        self.earlier
            .drain(..self.earlier.len().saturating_sub(kept));
        (self.cursor, self.head) = Default::default();
    }

    pub fn mark(&mut self, tag: &str, tag_hash: u64, position: Position) {
        let marks = &mut self.current.marks;
        let mark = marks.entry(tag_hash).or_insert_with(|| Mark {
            position,
            kind: hash_of_kind(tag),
        });
        mark.position = position.max(mark.position);
        self.head = self.head.max(position);
        if marks.len() > self.max_marks {
            self.current.trim();
        }
    }
}

impl History {
    fn new(epoch: Epoch) -> Self {
        Self {
            epoch,
            floor: Position(0),
            kind_floors: HashMap::default(),
            marks: HashMap::default(),
            held: HashSet::default(),
        }
    }

    #[inline]
    fn state(&self, tag: &u64) -> TagState {
        match self.held.contains(tag) {
            true => TagState::Held,
            false => TagState::Marked(self.marks.get(tag).copied().unwrap_or_default().position),
        }
    }

    fn floor_of(&self, covering: &[u64]) -> Position {
        let floors = covering.iter().filter_map(|tag| self.kind_floors.get(tag));
        floors.copied().fold(self.floor, Position::max)
    }

    /// Forgets the older half of the marks, and with them the older entries of their kinds.
    fn trim(&mut self) {
        let mut positions: Vec<_> = self.marks.values().map(|mark| mark.position).collect();
        let middle = positions.len() / 2;
        let last = *positions.select_nth_unstable(middle).1;
        for (_, mark) in self.marks.extract_if(|_, mark| mark.position <= last) {
            let floor = self.kind_floors.entry(mark.kind).or_default();
            *floor = mark.position.max(*floor);
        }
        if self.kind_floors.len() > MAX_FLOORS {
            let floors = std::mem::take(&mut self.kind_floors);
            self.floor = floors.into_values().fold(self.floor, Position::max);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{TagList, covering};

    #[test]
    fn hashes_are_those_of_the_covering_tags() {
        for text in [
            "",
            "a",
            "a:1 b:2:3",
            "a:Ada",
            "a:%C3%89",
            "a:?",
            "@:5f",
            "*",
        ] {
            let tags = TagList::from_text(text);
            let expected = Vec::from_iter(covering(&tags).map(|tag| hash(&tag)));
            assert_eq!(hashes(text).to_vec(), expected, "{text}");
        }
        let distinct = HashSet::from_iter(["a", "a:*", "a:?", "b:*", "*"].map(hash));
        assert_eq!(distinct.len(), 5);
    }
}
