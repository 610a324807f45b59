//! Numbers that must differ between processes: epochs, tokens and seeds.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::fork::PerProcess;

/// Never zero. Not from `fastrand`, whose generator an application may have seeded.
pub(crate) fn id() -> u64 {
    // The children of one parent inherit the same `RandomState` keys.
    static SALT: PerProcess<(u32, SystemTime)> = PerProcess::new();
    let salt = SALT.get_or_init(|| (std::process::id(), SystemTime::now()));
    RandomState::new().hash_one(salt).max(1)
}
