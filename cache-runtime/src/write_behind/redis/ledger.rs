//! This process's copy of the queue's ledger, and the writes that it pushed and that are not
//! finished. Together they are what it gives back to a Redis that has lost data.

use std::collections::BTreeMap;

use crate::write_behind::store::Status;

/// The bytes before a stored write: its position and the time of its push, as big-endian doubles.
pub(super) const HEADER: usize = 16;

/// One entry of the ledger. `lua/ledger.lua` describes its text.
pub(super) struct Entry {
    /// `None` for a finished range.
    pub status: Option<Status>,
    pub id: String,
    pub first: u64,
    last: u64,
    /// In milliseconds, by Redis's clock.
    pub pushed_at: u64,
    /// How many writes a batch that is set aside has.
    pub count: u64,
    revision: u64,
    pub text: String,
}

impl Entry {
    fn parse(text: String) -> Option<Self> {
        let words = Vec::from_iter(text.split(' '));
        let [
            status,
            id,
            first,
            last,
            _,
            pushed_at,
            _,
            _,
            count,
            _,
            revision,
        ] = words[..]
        else {
            return None;
        };
        Some(Self {
            status: match status {
                "finished" => None,
                name => Some(Status::ALL.into_iter().find(|s| s.name() == name)?),
            },
            id: id.into(),
            first: first.parse().ok()?,
            last: last.parse().ok()?,
            pushed_at: pushed_at.parse().ok()?,
            count: count.parse().ok()?,
            revision: revision.parse().ok()?,
            text,
        })
        .filter(|entry| entry.first <= entry.last)
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The revision that this copy has reached.
    pub revision: u64,
    /// Redis has forgotten the finished ranges up to this revision.
    pruned: u64,
    /// By first position.
    entries: BTreeMap<u64, Entry>,
    /// By position, each with the time of its push. Redis's `capacity` check bounds them.
    held: BTreeMap<u64, (u64, Vec<u8>)>,
    /// The position of this process's last push, or 0.
    pub last_pushed: u64,
}

impl Ledger {
    /// Keeps writes that Redis has stored at consecutive positions.
    pub fn hold(&mut self, first: u64, pushed_at: u64, writes: Vec<Vec<u8>>) {
        for (position, write) in (first..).zip(writes) {
            self.held.insert(position, (pushed_at, write));
            self.last_pushed = position;
        }
    }

    /// Takes in the entries that have changed up to `revision`, or all of them.
    pub fn update(&mut self, revision: u64, pruned: u64, is_whole: bool, texts: Vec<String>) {
        let has_missed_changes = (1..pruned).contains(&self.revision);
        if is_whole {
            self.entries.clear();
        } else if pruned != self.pruned {
            (self.entries).retain(|_, entry| entry.status.is_some() || entry.revision > pruned);
        }
        (self.revision, self.pruned) = (revision, pruned);
        for entry in texts.into_iter().filter_map(Entry::parse) {
            while let Some((&first, other)) = self.entries.range(..=entry.last).next_back()
                && other.last >= entry.first
            {
                self.entries.remove(&first);
            }
            if entry.status.is_none() {
                let finished = self.held.extract_if(entry.first..=entry.last, |_, _| true);
                finished.for_each(drop);
            }
            self.entries.insert(entry.first, entry);
        }
        if has_missed_changes {
            // A write that is in no batch may have been finished in a range that Redis has forgotten.
            self.held.retain(|position, _| {
                let entry = self.entries.range(..=position).next_back();
                entry.is_some_and(|(_, entry)| entry.last >= *position)
            });
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn set_aside(&self) -> impl Iterator<Item = &Entry> {
        (self.entries()).filter(|entry| entry.status.is_some_and(|status| status != Status::Due))
    }

    pub fn held_count(&self) -> usize {
        self.held.len()
    }

    /// The held writes from a position on, each with its position and as Redis stores it.
    pub fn held_from(&self, position: u64) -> impl Iterator<Item = (u64, Vec<u8>)> {
        let stored = |(&position, (pushed_at, write)): (&u64, &(u64, Vec<u8>))| {
            let header = [position, *pushed_at].map(|number| (number as f64).to_be_bytes());
            (position, [header.as_flattened(), write].concat())
        };
        self.held.range(position..).map(stored)
    }
}
