//! How `was_hit` learns that a call has run its body.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Clones share the flag. It is allocated only for the first clone, since a memory hit makes none.
#[derive(Default)]
pub(crate) struct LoadFlag(OnceLock<Arc<AtomicBool>>);

impl LoadFlag {
    pub fn raise(&self) {
        self.shared().store(true, Relaxed);
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.get().is_some_and(|flag| flag.load(Relaxed))
    }

    fn shared(&self) -> &Arc<AtomicBool> {
        self.0.get_or_init(Arc::default)
    }
}

impl Clone for LoadFlag {
    fn clone(&self) -> Self {
        Self(self.shared().clone().into())
    }
}
