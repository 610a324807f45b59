//! How counters, metrics, spans and logs refer to a cached function.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Function;
use super::registry::kinds_label;

const UNSET: u32 = u32::MAX;

static FUNCTIONS: Mutex<Vec<&'static Function>> = Mutex::new(Vec::new());

/// A function's place among those that this process has called.
#[derive(Debug)]
pub(crate) struct Number(AtomicU32);

impl Number {
    pub const fn new() -> Self {
        Self(AtomicU32::new(UNSET))
    }
}

impl Function {
    /// Its number, which is out of any table's range if it has yet to be given one.
    #[inline(always)]
    pub(crate) fn number_if_set(&self) -> usize {
        self.number.0.load(Relaxed) as usize
    }

    pub(crate) fn number(&'static self) -> usize {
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
pub(crate) fn called_functions() -> Vec<&'static Function> {
    FUNCTIONS.lock().clone()
}

/// What a function is called in metrics, spans and logs.
#[derive(Debug)]
pub(crate) struct Labels {
    pub path: String,
    /// The kinds of its clusters, with commas between them.
    pub kinds: String,
}

impl Function {
    pub(crate) fn labels(&'static self) -> &'static Labels {
        self.labels.get_or_init(|| Labels {
            path: format!("{}::{}", self.module, self.name),
            kinds: kinds_label(self),
        })
    }
}
