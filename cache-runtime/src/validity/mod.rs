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

/// Something with tags and a stamp, to which the rule can be applied.
pub(crate) trait Tagged {
    fn tags(&self) -> TagList;

    fn checks(&self) -> &Checks;

    fn stamp(&self) -> Stamp {
        let checks = self.checks();
        Stamp {
            epoch: checks.epoch,
            position: Position(checks.position.load(Relaxed)),
        }
    }

    /// Records that it was still valid at `position` of its epoch.
    fn advance(&self, Position(position): Position) {
        // Reading first keeps a hot entry's cache line shared.
        let known = &self.checks().position;
        if known.load(Relaxed) < position {
            known.fetch_max(position, Relaxed);
        }
    }

    fn proof(&self) -> Proof {
        Proof::new(self.tags(), self.stamp())
    }
}

/// How far something is known to have been valid.
#[derive(Debug)]
pub(crate) struct Checks {
    epoch: Epoch,
    position: AtomicU64,
    /// The view's tick when the rule last held.
    checked: AtomicU64,
    /// Where the view's filter records changes to the tags.
    slots: [u16; 3],
}

/// Tags and a stamp, apart from any entry.
#[derive(Debug)]
pub(crate) struct Proof {
    pub tags: TagList,
    pub checks: Checks,
}

impl Proof {
    pub fn new(tags: TagList, stamp: Stamp) -> Self {
        let checks = Checks {
            epoch: stamp.epoch,
            position: stamp.position.0.into(),
            checked: 0.into(),
            slots: view::slots(&tags),
        };
        Self { tags, checks }
    }
}

impl Tagged for Proof {
    fn tags(&self) -> TagList {
        self.tags.clone()
    }

    fn checks(&self) -> &Checks {
        &self.checks
    }
}
