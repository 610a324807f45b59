//! Counts hits with a plain load and store, in cells that only one thread writes.
//!
//! Each thread rents a row number, the same in every cache, and gives it back when it ends. The
//! cells belong to the cache, so the next tenant counts on from where the last one stopped.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::declared::Function;

/// Threads and functions beyond these share an atomic counter: slower, and still exact.
const ROWS: usize = 512;
const CELLS: usize = 2048;
const UNSET: u32 = u32::MAX;

static RENTED: Mutex<[bool; ROWS]> = Mutex::new([false; ROWS]);

thread_local! {
    /// Apart from `RENT`, because a thread-local with a destructor costs a check on each read.
    static ROW: Cell<u32> = const { Cell::new(UNSET) };
    static RENT: Rent = Rent::take();
}

struct Rent;

impl Rent {
    fn take() -> Self {
        let mut rented = RENTED.lock();
        if let Some(row) = rented.iter().position(|is_rented| !is_rented) {
            rented[row] = true;
            ROW.set(row as u32);
        }
        Self
    }
}

impl Drop for Rent {
    fn drop(&mut self) {
        // The lock also orders this thread's stores before the next tenant's loads.
        if let Some(is_rented) = RENTED.lock().get_mut(ROW.replace(UNSET) as usize) {
            *is_rented = false;
        }
    }
}

type Row = Box<[AtomicU64; CELLS]>;

pub(crate) struct Hits([OnceLock<Row>; ROWS]);

impl Default for Hits {
    fn default() -> Self {
        Self([const { OnceLock::new() }; ROWS])
    }
}

impl Hits {
    /// False if this thread has no cell for the function, and so nothing was counted.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn add(&self, function: &Function) -> bool {
        // Unlike `get`, `try_with` is inlined into every caller.
        let row = ROW.try_with(Cell::get).unwrap_or(UNSET);
        let row = self.0.get(row as usize).and_then(OnceLock::get);
        let cell = row.and_then(|row| row.get(function.number_if_set()));
        cell.map(|cell| cell.store(cell.load(Relaxed) + 1, Relaxed))
            .is_some()
    }

    /// Gives this thread its cells, if a row is free and the thread is not ending.
    pub fn open_row(&self) {
        let _ = RENT.try_with(|_| ());
        if let Some(row) = self.0.get(ROW.get() as usize) {
            row.get_or_init(|| Box::new([const { AtomicU64::new(0) }; CELLS]));
        }
    }

    /// The hits of the first `count` functions, by number.
    pub fn totals(&self, count: usize) -> Vec<u64> {
        let mut totals = vec![0; count];
        for row in self.0.iter().filter_map(OnceLock::get) {
            for (total, cell) in totals.iter_mut().zip(row.iter()) {
                *total += cell.load(Relaxed);
            }
        }
        totals
    }
}
