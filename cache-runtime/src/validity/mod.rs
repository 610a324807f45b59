//! Whether an entry may be served. `rule` is the rule itself, which every tier uses; the rest is this
//! process's copy of the evictions that the rule is applied to. Nothing here does I/O.

mod backstop;
mod lease;
mod log;
mod pending;
mod rule;
mod view;

use std::sync::atomic::Ordering::Relaxed;

pub(crate) use backstop::{LOCAL_WINDOW, SHARED_WINDOW};
pub(crate) use lease::{LEASE, Sent};
pub(crate) use log::Update;
pub(crate) use pending::Pending;
pub(crate) use rule::{Epoch, Position, Stamp, TagState, Verdict, judge};
pub(crate) use view::View;

use crate::cluster::TagList;
use crate::sync::AtomicU64;

/// What an entry carries for the rule to be applied to it.
#[derive(Debug)]
pub(crate) struct Proof {
    pub tags: TagList,
    epoch: Epoch,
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
            position: stamp.position.0.into(),
            checked: 0.into(),
            slots,
        }
    }

    pub fn stamp(&self) -> Stamp {
        Stamp {
            epoch: self.epoch,
            position: Position(self.position.load(Relaxed)),
        }
    }

    /// Records that the entry was still valid at `position` of its epoch.
    pub fn advance(&self, Position(position): Position) {
        // Reading first keeps a hot entry's cache line shared.
        if self.position.load(Relaxed) < position {
            self.position.fetch_max(position, Relaxed);
        }
    }
}
