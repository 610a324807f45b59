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

mod clock {
    pub use {coarse as precise, coarse as wall};

    pub fn coarse() -> u64 {
        1
    }

    pub const fn nanos(span: std::time::Duration) -> u64 {
        span.as_nanos() as u64
    }
}

mod random {
    pub fn id() -> u64 {
        u64::MAX
    }
}
