//! This process's copy of the queue's ledger, and the writes that it pushed and that are not
//! finished. Together they are what it gives back to a Redis that has lost data.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::write_behind::SetAside;
use crate::write_behind::store::Status;

/// The bytes before a stored write: its position and the time of its push, as big-endian doubles.
pub(super) const HEADER: usize = 16;

/// One entry of the ledger. `lua/ledger.lua` describes its text.
pub(super) struct Entry {
    /// `None` for a finished range.
    pub status: Option<Status>,
    pub id: String,
    pub first: u64,
    pub last: u64,
    /// In milliseconds, by Redis's clock.
    pushed_at: u64,
    /// How many writes a batch that is set aside has.
    count: u64,
    /// Whether a finished range includes positions that Redis never saw flushed.
    spans_gap: bool,
    pub text: String,
}

impl Entry {
    /// `now` is in milliseconds, by Redis's clock.
    pub fn as_set_aside(&self, now: u64) -> SetAside {
        SetAside {
            id: self.id.clone(),
            writes: self.count,
            age: Duration::from_millis(now.saturating_sub(self.pushed_at)),
            is_undecodable: self.status == Some(Status::Undecodable),
            is_incomplete: self.status == Some(Status::Incomplete),
        }
    }

    pub fn parse(text: String) -> Option<Self> {
        let words = Vec::from_iter(text.split(' '));
        let [status, id, first, last, _, pushed_at, _, step, count, _, _] = words[..] else {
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
            spans_gap: status == "finished" && step != "0",
            text,
        })
        .filter(|entry| entry.first <= entry.last)
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The revision that this copy has reached.
    pub revision: u64,
    /// The writes up to this position have been given back to a Redis that had lost data.
    pub restored: u64,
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

    /// Takes in the entries that have changed up to `revision`, or all of them. Returns how many
    /// writes may have been given back too late, when their gap was already closed.
    pub fn update(&mut self, revision: u64, is_whole: bool, texts: Vec<String>) -> u64 {
        let entries = Vec::from_iter(texts.into_iter().filter_map(Entry::parse));
        let mut too_late = 0;
        for entry in entries.iter().filter(|entry| entry.status.is_none()) {
            for (position, _) in self.held.extract_if(entry.first..=entry.last, |_, _| true) {
                let known = self.entries.range(..=position).next_back();
                let is_sealed = known.is_some_and(|(_, batch)| batch.last >= position);
                too_late += u64::from(entry.spans_gap && position <= self.restored && !is_sealed);
            }
        }
        if is_whole {
            self.entries.clear();
        }
        self.revision = revision;
        for entry in entries {
            while let Some((&first, other)) = self.entries.range(..=entry.last).next_back()
                && other.last >= entry.first
            {
                self.entries.remove(&first);
            }
            self.entries.insert(entry.first, entry);
        }
        too_late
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
