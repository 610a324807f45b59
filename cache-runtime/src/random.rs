//! Numbers that must differ between processes: epochs, tokens and seeds.

use std::hash::{BuildHasher, RandomState};

/// Never zero. Not from `fastrand`, whose generator an application may have seeded.
pub(crate) fn id() -> u64 {
    RandomState::new().hash_one(()).max(1)
}
