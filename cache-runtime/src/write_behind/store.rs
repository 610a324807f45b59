//! What a queue keeps, in Redis or in memory. A store follows orders: the flusher has the policy.

use std::time::Duration;

use parking_lot::Mutex;

use super::local::Local;
use crate::{Error, random};

pub(super) enum Store {
    Local(Mutex<Local>),
    #[cfg(feature = "redis")]
    Redis(crate::redis::Stream),
}

/// A flusher's request for a batch.
#[derive(Clone, Copy)]
pub(crate) struct Ask {
    pub flusher: u64,
    /// For how long no other flusher gets one.
    pub turn: Duration,
    /// A new batch is sealed once the waiting writes reach any of these, and ends at the last two.
    pub age: Duration,
    pub count: usize,
    pub bytes: usize,
}

/// A turn at one batch.
pub(crate) struct Claim {
    /// The fencing token.
    pub turn: u64,
    pub id: String,
    pub sequence: u64,
    /// From 1.
    pub attempt: u32,
    /// It has never been set aside.
    pub is_new: bool,
    /// The turn before ran out.
    pub was_abandoned: bool,
    /// How many other batches are kept. Only the flusher that has the turn can add to them.
    pub others: usize,
    pub records: Vec<u8>,
}

/// How a turn ends.
pub(crate) enum Outcome {
    Flushed,
    Retry {
        pause: Duration,
        counts: bool,
    },
    /// These two set the batch aside.
    Failed,
    Undecodable,
    /// The batch goes on with its `head`. The `count` records of its `tail` become the next one,
    /// whose sequence is later by the length of the head, which leaves that room to be split again.
    Split {
        head: Vec<u8>,
        tail: Vec<u8>,
        count: u64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    New,
    Back,
    Failed,
    Undecodable,
}

impl Place {
    pub fn is_due(self) -> bool {
        matches!(self, Self::New | Self::Back)
    }
}

/// A batch, without its records.
pub(crate) struct Note {
    pub id: String,
    pub place: Place,
    /// How many writes were sealed before it.
    pub first: u64,
    pub count: u64,
    pub age: Duration,
}

pub(crate) struct Survey {
    /// How many writes have ever gone into batches.
    pub sealed: u64,
    /// The writes that are in none yet, and the age of the oldest.
    pub waiting: u64,
    pub age: Duration,
    /// The oldest first.
    pub batches: Vec<Note>,
}

impl Survey {
    pub fn pushed(&self) -> u64 {
        self.sealed + self.waiting
    }

    /// How many of the first `mark` writes are neither flushed nor set aside.
    pub fn due_before(&self, mark: u64) -> u64 {
        let is_due = |note: &&Note| note.place.is_due() && note.first < mark;
        let sealed: u64 = self.batches.iter().filter(is_due).map(|n| n.count).sum();
        sealed + mark.saturating_sub(self.sealed).min(self.waiting)
    }

    /// The writes that are not flushed, set aside or not, and the age of the oldest.
    pub fn backlog(&self) -> (u64, Duration) {
        let add = |(count, age), note: &Note| (count + note.count, note.age.max(age));
        self.batches.iter().fold((self.waiting, self.age), add)
    }
}

/// Random, so that no id comes again after Redis has lost its counters.
pub(crate) fn new_id() -> String {
    format!("{:016x}{:016x}", random::id(), random::id())
}

macro_rules! either {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty;)*) => {
        impl Store {$(
            $(#[$doc])*
            pub async fn $name(&self, $($arg: $type),*) -> Result<$output, Error> {
                match self {
                    Self::Local(local) => Ok(local.lock().$name($($arg),*)),
                    #[cfg(feature = "redis")]
                    Self::Redis(stream) => stream.$name($($arg),*).await,
                }
            }
        )*}
    };
}

either! {
    /// False if there is no room.
    fn push(write: &[u8]) -> bool;
    /// The batch that was being tried, else the oldest one put back, else a new one.
    fn claim(ask: Ask) -> Option<Claim>;
    /// Does nothing if the turn has passed to another flusher.
    fn settle(flusher: u64, turn: u64, outcome: &Outcome) -> ();
    fn survey() -> Survey;
    fn read(id: &str) -> Option<Vec<u8>>;
    /// Puts back or discards a batch. False if it is not set aside.
    fn release(id: &str, is_wanted: bool) -> bool;
}
