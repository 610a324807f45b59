//! The validity rule:
//!
//! > An entry is valid if its epoch is current, its position is at least the floor and the mark of
//! > each of its tags, and none of its tags is held.

/// Names one history of evictions. It is random, and new whenever the history may have lost something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch(pub u64);

/// A count of the evictions in an epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(pub u64);

impl Position {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A point in a namespace's history of evictions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub epoch: Epoch,
    pub position: Position,
}

impl Stamp {
    /// The stamp of a result built from results with these two. There is none across epochs.
    pub fn earlier(self, other: Self) -> Option<Self> {
        let position = self.position.min(other.position);
        (self.epoch == other.epoch).then_some(Self { position, ..self })
    }

    /// Whether this is `other`, or a later point in the same history.
    pub fn has_reached(self, other: Self) -> bool {
        self.epoch == other.epoch && self.position >= other.position
    }
}

/// What is known of one tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TagState {
    /// The position of its last eviction, which is 0 if none is remembered.
    Marked(Position),
    /// A writer keeps it uncached.
    Held,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// No eviction up to this stamp has ended the entry.
    Valid(Stamp),
    Evicted,
    /// The entry is of another epoch, or older than the marks at hand.
    Unknown,
}

/// Applies the rule to an entry with this `stamp`, given the state of each tag that covers it. The
/// states must reflect every eviction after `floor` and up to `known`.
pub(crate) fn judge(
    stamp: Stamp,
    mut tags: impl Iterator<Item = TagState>,
    floor: Position,
    known: Stamp,
) -> Verdict {
    let ends_entry = |state| match state {
        TagState::Marked(mark) => mark > stamp.position,
        TagState::Held => true,
    };
    if stamp.epoch != known.epoch {
        Verdict::Unknown
    } else if tags.any(ends_entry) {
        Verdict::Evicted
    } else if stamp.position < floor {
        Verdict::Unknown
    } else {
        let position = known.position.max(stamp.position);
        Verdict::Valid(Stamp { position, ..stamp })
    }
}
