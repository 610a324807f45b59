//! The control node's clock, as seen from here. Expiries cross processes in that clock, so the
//! processes' own wall clocks never matter.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Bounds, in microseconds, on how far that clock is ahead of this process's monotonic one. Each
/// conversion takes the bound that makes its result earlier, so that no TTL is stretched.
#[derive(Debug, Default)]
pub(crate) struct RedisTime {
    least: AtomicI64,
    most: AtomicI64,
}

impl RedisTime {
    /// Redis read `micros` at some moment between `sent` and `received`.
    pub fn observe(&self, micros: i64, sent: u64, received: u64) {
        self.least.store(micros - (received / 1000) as i64, Relaxed);
        self.most.store(micros - (sent / 1000) as i64, Relaxed);
    }

    pub fn to_redis(&self, nanos: u64) -> u64 {
        (nanos / 1000).saturating_add_signed(self.least.load(Relaxed))
    }

    pub fn to_local(&self, micros: u64) -> u64 {
        micros
            .saturating_add_signed(-self.most.load(Relaxed))
            .saturating_mul(1000)
    }
}
