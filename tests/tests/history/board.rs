//! The database and the scoreboard: a file of atomics that every process maps and no fault touches.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::mapping;
use crate::member::MEMBERS;

/// The rows of the ordinary cluster. Those of the strict one follow.
pub const PLAIN_ROWS: usize = 24;
pub const ROWS: usize = PLAIN_ROWS + 4;

#[repr(transparent)]
#[derive(Default)]
pub struct Cell(AtomicU64);

impl Cell {
    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, SeqCst);
    }

    /// Returns the sum.
    pub fn add(&self, more: u64) -> u64 {
        self.0.fetch_add(more, SeqCst) + more
    }

    pub fn raise(&self, least: u64) {
        self.0.fetch_max(least, SeqCst);
    }

    pub fn replace(&self, old: u64, new: u64) -> bool {
        self.0.compare_exchange(old, new, SeqCst, SeqCst).is_ok()
    }
}

#[repr(C)]
pub struct Board {
    /// What the database holds.
    pub versions: [Cell; ROWS],
    /// The oldest version that a call which begins now may return, in any process.
    pub promised: [Cell; ROWS],
    /// Not 0 if Redis keeps its state in this run, so that a strict write counts from its commit.
    pub holds_last: Cell,
    /// Not 0 while every process has lost Redis, so that a write counts even if its eviction fails.
    pub is_outage: Cell,
    pub members: [Score; MEMBERS.len()],
}

/// The counts of a member, and of those that took its place after it was killed.
#[repr(C, align(128))]
pub struct Score {
    pub reads: Cell,
    pub stale: Cell,
    /// Writes whose eviction went through at once, and the rest.
    pub writes: Cell,
    pub failed_writes: Cell,
    /// Those of the rest that counted all the same.
    pub outage_writes: Cell,
    /// Cached calls, nested ones included, and those that were hits.
    pub calls: Cell,
    pub memory_hits: Cell,
    pub redis_hits: Cell,
    /// How often it was seen without a lease.
    pub lapses: Cell,
    /// A [`Trap`], or 0.
    pub trap: Cell,
}

/// Keeps a member at the worst moment for a signal, until the cell is cleared.
#[derive(Clone, Copy)]
pub enum Trap {
    /// It has read a row, and not stored it.
    Loaded = 1,
    /// It has changed a row, and not evicted it.
    Committed,
    Sprung,
}

impl Board {
    /// An empty file becomes a board of zeros.
    #[allow(unsafe_code, reason = "processes share atomics only through a mapping")]
    pub fn open(path: &Path) -> &'static Self {
        // SAFETY: a board is made of atomics, and its file is used as nothing else.
        unsafe { mapping::map(path) }
    }

    pub fn total(&self, count: impl Fn(&Score) -> &Cell) -> u64 {
        self.members.iter().map(|score| count(score).get()).sum()
    }
}
