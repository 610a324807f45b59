//! The races between the threads of one process, in every order that loom can find.
//!
//! The runtime's own source is compiled here a second time, on loom's atomics and locks and a
//! clock that stands still.

#[allow(dead_code, unused_imports, reason = "the models use only a part")]
#[path = "../../../cache-runtime/src/validity/mod.rs"]
mod validity;

#[allow(dead_code, unused_imports, reason = "the models use only a part")]
#[path = "../../../cache-runtime/src/cluster/tag/mod.rs"]
mod cluster;

mod races;
mod sync;

/// What `cluster` reports a bad tag with.
#[derive(Debug)]
#[allow(dead_code, missing_docs, reason = "the models parse no tags")]
pub enum Error {
    InvalidTag { tag: String, reason: &'static str },
}

#[allow(dead_code, reason = "the models use only a part")]
#[path = "../../../cache-runtime/src/clock/time.rs"]
mod time;

mod clock {
    pub(crate) use coarse as precise;

    pub(crate) use crate::time::*;

    pub(crate) const HAS_TICKS: bool = true;

    pub(crate) fn coarse() -> Instant {
        Time::from_nanos(1)
    }

    pub(crate) fn wall() -> WallTime {
        Time::from_nanos(1)
    }
}

mod random {
    pub fn id() -> u64 {
        u64::MAX
    }
}
