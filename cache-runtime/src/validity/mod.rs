//! The one rule by which every tier decides whether an entry may be served:
//!
//! > An entry is valid if its epoch is current, its position is at least the floor and the mark of
//! > each of its tags, and none of its tags is held.

mod backstop;
mod lease;
mod log;
mod pending;
mod view;

use std::sync::atomic::Ordering::Relaxed;

pub(crate) use backstop::{LOCAL_WINDOW, SHARED_WINDOW};
pub(crate) use lease::{LEASE, Sent};
pub(crate) use log::Update;
pub(crate) use pending::Pending;
pub(crate) use view::View;

use crate::cluster::TagList;
use crate::sync::AtomicU64;

/// A point in a namespace's history of evictions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    /// Random, and new whenever the history may have lost something.
    pub epoch: u64,
    pub position: u64,
}

impl Stamp {
    /// Of a result that nothing can vouch for.
    pub const NONE: Self = Self {
        epoch: 0,
        position: 0,
    };

    /// The stamp of a result built from results with these two.
    pub fn earlier(self, other: Self) -> Self {
        match self.epoch == other.epoch {
            true => Self {
                position: self.position.min(other.position),
                ..self
            },
            false => Self::NONE,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// Nothing up to this stamp ended it.
    Valid(Stamp),
    Evicted,
    /// It is of another epoch, or older than the marks at hand.
    Unknown,
}

/// What an entry carries for the rule to be applied to it.
#[derive(Debug)]
pub(crate) struct Proof {
    pub tags: TagList,
    epoch: u64,
    position: AtomicU64,
    /// The view's tick when the rule last held.
    checked: AtomicU64,
    /// Where the view's filter records changes to the tags.
    slots: [u16; 3],
}

impl Proof {
    pub fn new(tags: TagList, stamp: Stamp) -> Self {
        let slots = view::slots(&tags);
        Self {
            tags,
            epoch: stamp.epoch,
            position: stamp.position.into(),
            checked: 0.into(),
            slots,
        }
    }

    pub fn stamp(&self) -> Stamp {
        Stamp {
            epoch: self.epoch,
            position: self.position.load(Relaxed),
        }
    }

    /// Records that the entry was still valid at `position` of its epoch.
    pub fn advance(&self, position: u64) {
        // Reading first keeps a hot entry's cache line shared.
        if self.position.load(Relaxed) < position {
            self.position.fetch_max(position, Relaxed);
        }
    }
}
