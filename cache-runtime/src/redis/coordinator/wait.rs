//! One eviction's wait for the readers that its script named.

use std::time::Instant;

use foldhash::{HashMap, HashSet};
use tokio::sync::oneshot;

use super::control::Server;
use super::push::Point;
use crate::Error;
use crate::validity::Stamp;

/// Stands for every reader, in the wait of an eviction whose push goes out with another evictor's.
pub(super) const ALL_READERS: &str = "*";

/// How a wait ends.
pub(super) enum Outcome {
    /// No reader can serve what the eviction ended.
    Done,
    /// Redis may have lost the eviction, and a reader may have kept its entries without hearing of it.
    NewEpoch,
    /// Redis could not be asked whether that had happened.
    Failed(Error),
}

pub(super) struct Wait {
    pub at: Point,
    /// When Redis replied. Any lease from before the eviction ends within a lease of that.
    pub began: Instant,
    /// The size of the fleet.
    pub readers: u32,
    pub missing: HashSet<String>,
    /// The readers of format 1 are not named, and only time ends their leases.
    pub is_beside_old_release: bool,
    /// A new epoch of this server is one into which no reader carries entries.
    pub cold_server: Option<Server>,
    /// Whether a slow reader has been told that it delays this eviction.
    pub is_blamed: bool,
    /// The reader that was heard last.
    pub last: Option<String>,
    /// The evictors whose pushes went out with this one, each with the token of its last. They are told
    /// when every reader has answered.
    pub riders: HashMap<u64, u64>,
    pub outcome: oneshot::Sender<Outcome>,
}

impl Wait {
    pub fn is_covered_by(&self, applied: Stamp) -> bool {
        applied.has_reached(self.at.stamp)
    }

    pub fn is_answered(&self) -> bool {
        self.missing.is_empty() && !self.is_beside_old_release
    }

    pub fn hear(&mut self, reader: &str) {
        if reader == ALL_READERS {
            self.missing.clear();
        } else if let Some(reader) = self.missing.take(reader) {
            self.last = Some(reader);
        }
    }
}
