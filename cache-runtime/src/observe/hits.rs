//! Counts memory hits with a plain load and store, in cells that only one thread writes.
//!
//! Each thread rents a lane number, the same in every cache, and gives it back when it ends. The
//! cells belong to the cache, so the next tenant counts on from where the last one stopped.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::declared::Function;

/// Threads and functions beyond these share an atomic counter: slower, and still exact.
const LANES: usize = 512;
const CELLS: usize = 2048;
const UNSET: u32 = u32::MAX;

static FUNCTIONS: Mutex<Vec<&'static Function>> = Mutex::new(Vec::new());
static RENTED: Mutex<[bool; LANES]> = Mutex::new([false; LANES]);

thread_local! {
    /// Apart from `RENT`, because a thread-local with a destructor costs a check on each read.
    static LANE: Cell<u32> = const { Cell::new(UNSET) };
    static RENT: Rent = Rent::take();
}

struct Rent;

impl Rent {
    fn take() -> Self {
        let mut rented = RENTED.lock();
        if let Some(lane) = rented.iter().position(|is_rented| !is_rented) {
            rented[lane] = true;
            LANE.set(lane as u32);
        }
        Self
    }
}

impl Drop for Rent {
    fn drop(&mut self) {
        // The lock also orders this thread's stores before the next tenant's loads.
        if let Some(is_rented) = RENTED.lock().get_mut(LANE.replace(UNSET) as usize) {
            *is_rented = false;
        }
    }
}

/// A function's place among those that this process has called.
#[derive(Debug)]
pub(crate) struct Number(AtomicU32);

impl Number {
    pub const fn new() -> Self {
        Self(AtomicU32::new(UNSET))
    }
}

impl Function {
    pub(super) fn number(&'static self) -> usize {
        if self.number.0.load(Relaxed) == UNSET {
            let mut functions = FUNCTIONS.lock();
            if self.number.0.load(Relaxed) == UNSET {
                self.number.0.store(functions.len() as u32, Relaxed);
                functions.push(self);
            }
        }
        self.number.0.load(Relaxed) as usize
    }
}

/// The functions called so far, by number.
pub(super) fn functions() -> Vec<&'static Function> {
    FUNCTIONS.lock().clone()
}

type Lane = Box<[AtomicU64; CELLS]>;

pub(super) struct Hits([OnceLock<Lane>; LANES]);

impl Default for Hits {
    fn default() -> Self {
        Self([const { OnceLock::new() }; LANES])
    }
}

impl Hits {
    /// False if this thread has no cell for the function, and so nothing was counted.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn add(&self, function: &Function) -> bool {
        let lane = self.0.get(LANE.get() as usize).and_then(OnceLock::get);
        let cell = lane.and_then(|lane| lane.get(function.number.0.load(Relaxed) as usize));
        cell.map(|cell| cell.store(cell.load(Relaxed) + 1, Relaxed))
            .is_some()
    }

    /// Gives this thread its cells, if a lane is free and the thread is not ending.
    pub fn open_lane(&self) {
        let _ = RENT.try_with(|_| ());
        if let Some(lane) = self.0.get(LANE.get() as usize) {
            lane.get_or_init(|| Box::new([const { AtomicU64::new(0) }; CELLS]));
        }
    }

    /// The hits of the first `count` functions, by number.
    pub fn totals(&self, count: usize) -> Vec<u64> {
        let mut totals = vec![0; count];
        for lane in self.0.iter().filter_map(OnceLock::get) {
            for (total, cell) in totals.iter_mut().zip(lane.iter()) {
                *total += cell.load(Relaxed);
            }
        }
        totals
    }
}
