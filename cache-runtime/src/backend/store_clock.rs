//! The shared store's clock, as seen from here. Expiries pass between processes in that clock, so the
//! processes' own wall clocks never matter.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::clock::{Instant, StoreTime};

/// Bounds, in nanoseconds, on how far the store's clock is ahead of this process's monotonic one.
/// Each conversion takes the bound that makes its result earlier, so that no TTL is stretched.
#[derive(Debug, Default)]
pub(crate) struct StoreClock {
    least: AtomicI64,
    most: AtomicI64,
}

impl StoreClock {
    /// Learns that the store read `time` at some moment between `sent` and `received`.
    pub fn observe(&self, time: StoreTime, sent: Instant, received: Instant) {
        let ahead_of = |local: Instant| time.as_nanos().wrapping_sub(local.as_nanos()) as i64;
        self.least.store(ahead_of(received), Relaxed);
        self.most.store(ahead_of(sent), Relaxed);
    }

    pub fn to_store(&self, time: Instant) -> StoreTime {
        StoreTime::from_nanos(
            time.as_nanos()
                .saturating_add_signed(self.least.load(Relaxed)),
        )
    }

    #[cfg(feature = "redis")]
    pub fn now_millis(&self) -> u64 {
        self.to_store(crate::clock::precise()).as_micros() / 1000
    }

    pub fn to_local(&self, time: StoreTime) -> Instant {
        Instant::from_nanos(
            time.as_nanos()
                .saturating_sub_signed(self.most.load(Relaxed)),
        )
    }
}
