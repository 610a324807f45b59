//! What a queue keeps, in Redis or in memory. A store follows orders: the flusher has the policy.

use std::time::Duration;

use parking_lot::Mutex;

use super::SetAside;
use super::memory::MemoryStore;
use crate::Error;

/// How many batches a rejected one is split into. Each split waits for the pushers to confirm it, so
/// few wide ones are quicker than many halvings.
pub(super) const SPLIT_PARTS: usize = 8;

pub(super) enum Store {
    Memory(Mutex<MemoryStore>),
    #[cfg(feature = "redis")]
    Redis(super::redis::RedisStore),
}

/// A flusher's request for the turn.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub(super) struct ClaimRequest {
    /// For how long no other flusher gets one.
    pub turn: Duration,
    /// The waiting writes are ready to be sealed once they reach this age, count or size.
    pub age: Duration,
    pub count: usize,
    pub bytes: usize,
    /// The most waiting writes to return. They also end at `bytes`.
    pub read_count: usize,
}

/// A store's answer to a [`ClaimRequest`].
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
pub(super) enum Work {
    /// No writes are ready.
    Idle,
    /// Another flusher has the turn, or a failed batch is pausing.
    Busy,
    /// A process that pushes has yet to confirm the latest batches.
    Unconfirmed,
    /// The turn, to seal some of the oldest writes into a batch.
    Unsealed(Claim),
    /// The turn, to flush the oldest batch that is due.
    Batch(Claim),
}

/// A turn, and the writes that it is for.
pub(super) struct Claim {
    /// The fencing token.
    pub turn: u64,
    /// Empty for unsealed writes.
    pub id: String,
    /// For unsealed writes, the position of the first.
    pub sequence: u64,
    /// Counts from 1.
    pub attempt: u32,
    /// Whether the turn before this one ran out.
    pub was_abandoned: bool,
    /// The time since the first of the writes was pushed.
    pub age: Duration,
    /// How many batches are set aside, and their size. Only the turn's holder can add to them.
    pub aside: usize,
    pub aside_bytes: usize,
    /// Whether Redis has lost some of the writes, and a silent process may yet give them back.
    pub is_incomplete: bool,
    pub writes: Vec<Vec<u8>>,
}

/// How a turn ends.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    /// The first `count` of the unsealed writes become a batch.
    Seal {
        count: usize,
        status: Status,
    },
    Flushed,
    /// The writes stay first in line, and nobody gets the turn during the pause.
    Retry {
        pause: Duration,
        counts: bool,
    },
    /// The batch becomes up to [`SPLIT_PARTS`] batches, each with an id of its own.
    Split,
    SetAside(Status),
}

/// A batch is due for a flush, or set aside for one of three reasons.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Due,
    Failed,
    Undecodable,
    Incomplete,
}

#[cfg(feature = "redis")]
impl Status {
    pub const ALL: [Self; 4] = [Self::Due, Self::Failed, Self::Undecodable, Self::Incomplete];

    /// Its name in the ledger.
    pub fn name(self) -> &'static str {
        match self {
            Self::Due => "due",
            Self::Failed => "failed",
            Self::Undecodable => "undecodable",
            Self::Incomplete => "incomplete",
        }
    }
}

/// The writes that are not flushed.
pub(super) struct Backlog {
    /// The position that was asked about, or else that of the latest write.
    pub mark: u64,
    /// How many writes up to the mark are neither flushed nor set aside.
    pub due: u64,
    /// All the writes, set aside or not, and the age of the oldest.
    pub count: u64,
    pub age: Duration,
    /// Whether Redis has lost writes that a process may still give back. They are not counted.
    pub is_recovering: bool,
}

macro_rules! either {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty;)*) => {
        impl Store {$(
            $(#[$doc])*
            pub async fn $name(&self, $($arg: $type),*) -> Result<$output, Error> {
                match self {
                    Self::Memory(store) => Ok(store.lock().$name($($arg),*)),
                    #[cfg(feature = "redis")]
                    Self::Redis(store) => store.$name($($arg),*).await,
                }
            }
        )*}
    };
}

either! {
    /// Returns false if there is no room.
    fn push(write: &[u8]) -> bool;
    fn claim(request: ClaimRequest) -> Work;
    /// Does nothing if the turn has passed to another flusher.
    fn settle(turn: u64, outcome: Outcome) -> ();
    fn backlog(mark: Option<u64>) -> Backlog;
    /// Lists the oldest batch first.
    fn set_aside() -> Vec<SetAside>;
    /// Returns no writes if there is no such batch.
    fn read(id: &str) -> Vec<Vec<u8>>;
    /// Puts back or discards a batch. Returns false if it is not set aside.
    fn release(id: &str, is_wanted: bool) -> bool;
}
