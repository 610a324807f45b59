//! Time, in nanoseconds. The coarse clocks cost a quarter of the precise one, and lag by a tick.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub(crate) use source::{coarse, precise, wall};

/// The most by which [`coarse`] lags [`precise`]: one tick of a 100 Hz kernel.
pub(crate) const TICK: u64 = 10_000_000;

/// Saturates at a span that can be added to any time without overflow.
pub(crate) const fn nanos(span: Duration) -> u64 {
    const MAX: u128 = 1 << 60;
    (if span.as_nanos() < MAX {
        span.as_nanos()
    } else {
        MAX
    }) as u64
}

/// How long it is until a time of the precise clock.
pub(crate) fn until(time: u64) -> Duration {
    Duration::from_nanos(time.saturating_sub(precise()))
}

/// The time of the precise clock that is `span` from now.
pub(crate) fn after(span: Duration) -> u64 {
    precise() + nanos(span)
}

/// The clock by which one cache's entries age. Tests can move it forward; leases ignore it.
#[derive(Debug, Default)]
pub(crate) struct Clock {
    pub skew: AtomicU64,
}

impl Clock {
    #[inline]
    pub fn at(&self, time: u64) -> u64 {
        time + self.skew.load(Relaxed)
    }

    pub fn now(&self) -> u64 {
        self.at(precise())
    }

    /// Exact, but reads the precise clock only within a tick of `time`.
    pub fn has_passed(&self, time: u64) -> bool {
        self.at(coarse()) + TICK >= time && self.now() >= time
    }
}

#[cfg(target_os = "linux")]
mod source {
    use rustix::time::{ClockId, clock_gettime};

    #[inline]
    fn read(clock: ClockId) -> u64 {
        let time = clock_gettime(clock);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    pub fn precise() -> u64 {
        read(ClockId::Monotonic)
    }

    #[inline]
    pub fn coarse() -> u64 {
        read(ClockId::MonotonicCoarse)
    }

    #[inline]
    pub fn wall() -> u64 {
        read(ClockId::RealtimeCoarse)
    }
}

#[cfg(not(target_os = "linux"))]
mod source {
    use std::sync::LazyLock;
    use std::time::{Instant, UNIX_EPOCH};

    pub use precise as coarse;

    pub fn precise() -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_nanos() as u64
    }

    pub fn wall() -> u64 {
        UNIX_EPOCH
            .elapsed()
            .map_or(0, |time| time.as_nanos() as u64)
    }
}
