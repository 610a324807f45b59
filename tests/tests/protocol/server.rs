//! Redis, and the scripts that it runs. Each script is one step.

use crate::faults::OldRelease;
use crate::world::{Guard, Protocol, World};

/// A point in the history. No two evictions have the same token, and a new epoch has one too.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
pub struct Point {
    pub epoch: u8,
    pub position: u8,
    pub token: u8,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub struct Push {
    pub before: Point,
    pub at: Point,
    pub is_of_tag: bool,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
pub struct Row {
    /// The head at the reader's last renewal.
    pub shown: u8,
    /// The cursor that it sent then.
    pub applied: u8,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub enum Access {
    Open,
    Grace,
    BesideOld,
}

#[derive(Clone, Debug, Hash, PartialEq)]
pub struct Server {
    /// The replication id.
    pub id: u8,
    pub head: Point,
    /// The evictions of this epoch.
    pub log: Vec<Push>,
    pub rows: Vec<Option<Row>>,
    pub has_placeholder: bool,
    pub is_held: bool,
    pub is_up: bool,
    pub is_in_grace: bool,
    /// A script has seen the state of format 1 since the last reset.
    pub is_beside_old: bool,
}

/// The tokens of evictions count from 1, and those of epochs from here.
const EPOCH_TOKENS: u8 = 16;

impl Server {
    pub fn new(readers: usize, is_held: bool) -> Self {
        Self {
            id: 1,
            head: Self::start_of(1),
            log: Vec::new(),
            rows: vec![None; readers],
            has_placeholder: false,
            is_held,
            is_up: true,
            is_in_grace: false,
            is_beside_old: false,
        }
    }

    fn start_of(epoch: u8) -> Point {
        Point {
            epoch,
            position: 0,
            token: EPOCH_TOKENS + epoch,
        }
    }

    pub fn reset(&mut self, protocol: &Protocol) {
        self.head = Self::start_of(self.head.epoch + 1);
        self.log.clear();
        self.rows.fill(None);
        self.has_placeholder = protocol.has(Guard::Placeholder);
        (self.is_held, self.is_beside_old) = (false, false);
    }

    /// The position of the tag's last eviction, or 0.
    pub fn mark(&self) -> u8 {
        let last = self.log.iter().rfind(|push| push.is_of_tag);
        last.map_or(0, |push| push.at.position)
    }

    /// The tokens of this epoch, as a set of bits.
    pub fn tokens(&self) -> u32 {
        let start = 1 << Self::start_of(self.head.epoch).token;
        self.log
            .iter()
            .fold(start, |all, push| all | 1 << push.at.token)
    }

    /// False if `point` is of this epoch, and the server lacks it.
    pub fn has_seen(&self, protocol: &Protocol, point: Point) -> bool {
        let is_known = match protocol.has(Guard::Tokens) {
            true => self.tokens() & 1 << point.token != 0,
            false => point.position <= self.head.position,
        };
        is_known || point.epoch != self.head.epoch || !protocol.has(Guard::Witness)
    }

    /// The rule, as a process without a lease has Redis apply it.
    pub fn is_valid(&self, entry: Point) -> bool {
        entry.epoch == self.head.epoch && entry.position >= self.mark() && !self.is_held
    }

    pub fn access(&self, protocol: &Protocol, old: &OldRelease) -> Access {
        if (self.is_beside_old || old.has_state) && protocol.has(Guard::ClosedBesideOld) {
            Access::BesideOld
        } else if self.is_in_grace {
            Access::Grace
        } else {
            Access::Open
        }
    }
}

impl World {
    /// What every script does first. `witness` is the latest point that its caller knows of.
    pub fn begin_script(&mut self, protocol: &Protocol, witness: Point) -> Option<Access> {
        self.server.is_up.then_some(())?;
        if !self.server.has_seen(protocol, witness) {
            self.server.reset(protocol);
        }
        self.server.is_beside_old |= self.old.has_state;
        Some(self.server.access(protocol, &self.old))
    }

    /// Records an eviction, and publishes it.
    pub fn mark(&mut self, is_of_tag: bool) -> Point {
        let before = self.server.head;
        let at = Point {
            position: before.position + 1,
            token: self.pushes.len() as u8 + 1,
            ..before
        };
        let push = Push {
            before,
            at,
            is_of_tag,
        };
        self.server.head = at;
        self.server.log.push(push);
        self.pushes.push(push);
        at
    }
}
