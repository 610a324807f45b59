//! Logs each fault once, and not on every call.

use std::fmt::Arguments;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
pub(crate) struct Faults {
    pub scope: Fault,
    pub exact_part: Fault,
    pub privacy: Fault,
    pub embedder: Fault,
    pub judge: Fault,
}

#[derive(Default)]
pub(crate) struct Fault {
    is_logged: AtomicBool,
}

impl Fault {
    pub fn warn(&self, message: Arguments<'_>) {
        if !self.is_logged.swap(true, Relaxed) {
            tracing::warn!("{message}");
        }
    }

    /// The fault is over, so its return is logged again.
    pub fn clear(&self) {
        self.is_logged.store(false, Relaxed);
    }
}
