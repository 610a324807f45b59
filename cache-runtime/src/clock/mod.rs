//! Reading the time. The coarse clocks cost a quarter of the precise one, and lag by a tick.

mod time;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::Sleep;

pub(crate) use self::time::*;
use crate::worker;

/// The most by which [`coarse`] lags [`precise`]: one tick of a 100 Hz kernel.
pub(crate) const TICK: Duration = Duration::from_millis(10);

/// Whether [`coarse`] stands still between ticks. Elsewhere it is the precise clock.
pub(crate) const HAS_TICKS: bool = cfg!(target_os = "linux");

pub(crate) fn precise() -> Instant {
    Time::from_nanos(source::precise())
}

#[inline]
pub(crate) fn coarse() -> Instant {
    Time::from_nanos(source::coarse())
}

#[inline]
pub(crate) fn wall() -> WallTime {
    Time::from_nanos(source::wall())
}

pub(crate) fn until(time: Instant) -> Duration {
    time - precise()
}

pub(crate) fn after(span: Duration) -> Instant {
    precise() + span
}

/// The clock by which one cache's entries age. Tests can move it forward; leases ignore it.
#[derive(Debug, Default)]
pub(crate) struct Clock {
    /// How many nanoseconds it is ahead of the monotonic clock.
    skew: AtomicU64,
    /// Set if it follows a runtime whose time is paused.
    paused: Option<Paused>,
}

#[derive(Debug)]
struct Paused {
    runtime: Handle,
    /// One moment, by both clocks.
    origin: (tokio::time::Instant, Instant),
}

impl Paused {
    #[cold]
    fn now(&self) -> Instant {
        let _inside = self.runtime.enter();
        self.origin.1 + self.origin.0.elapsed()
    }
}

impl Clock {
    /// A clock that follows the current runtime's if that is paused.
    pub fn for_test() -> Self {
        let origin = (tokio::time::Instant::now(), precise());
        std::thread::sleep(Duration::from_micros(1));
        let runtime = Handle::try_current().ok();
        let paused = runtime.filter(|_| origin.0.elapsed().is_zero());
        Self {
            skew: AtomicU64::new(0),
            paused: paused.map(|runtime| Paused { runtime, origin }),
        }
    }

    /// The runtime whose timers run on this clock. They work under any executor.
    pub fn runtime(&self) -> &Handle {
        (self.paused.as_ref()).map_or_else(|| worker::runtime(), |paused| &paused.runtime)
    }

    pub fn sleep_until(&self, time: CacheTime) -> Sleep {
        let span = time - self.now();
        let _inside = self.runtime().enter();
        tokio::time::sleep(span)
    }

    /// This clock's time, given that the monotonic clock has just shown `time`.
    #[inline]
    pub fn at(&self, time: Instant) -> CacheTime {
        let time = self.paused.as_ref().map_or(time, Paused::now);
        Time::from_nanos(time.as_nanos() + self.skew.load(Relaxed))
    }

    /// Converts a time of the monotonic clock, for a cache with a store, whose clock is never paused.
    pub fn of_instant(&self, time: Instant) -> CacheTime {
        Time::from_nanos(time.as_nanos().saturating_add(self.skew.load(Relaxed)))
    }

    /// The inverse of [`of_instant`](Self::of_instant).
    pub fn instant_of(&self, time: CacheTime) -> Instant {
        Time::from_nanos(time.as_nanos().saturating_sub(self.skew.load(Relaxed)))
    }

    pub fn now(&self) -> CacheTime {
        self.at(precise())
    }

    /// This is exact, but reads the precise clock only within a tick of `time`.
    pub fn has_passed(&self, time: CacheTime) -> bool {
        self.at(coarse()) + TICK >= time && self.now() >= time
    }

    /// Moves the clock forward, by at most 36 years in all, so that no time overflows.
    pub fn advance(&self, span: Duration) {
        let later = |skew| Some((CacheTime::from_nanos(skew) + span).as_nanos().min(1 << 60));
        let _ = self.skew.fetch_update(Relaxed, Relaxed, later);
    }
}

#[cfg(target_os = "linux")]
mod source {
    use std::mem::MaybeUninit;

    #[inline]
    #[allow(unsafe_code, reason = "the standard library has no coarse clocks")]
    fn read(clock: libc::clockid_t) -> u64 {
        let mut time = MaybeUninit::<libc::timespec>::zeroed();
        // SAFETY: the pointer is valid for a write, and zeroes are a valid `timespec`. The call fails
        // only for an unknown clock, and Linux has had these since 2.6.32.
        let time = unsafe {
            libc::clock_gettime(clock, time.as_mut_ptr());
            time.assume_init()
        };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    pub fn precise() -> u64 {
        read(libc::CLOCK_MONOTONIC)
    }

    #[inline]
    pub fn coarse() -> u64 {
        read(libc::CLOCK_MONOTONIC_COARSE)
    }

    #[inline]
    pub fn wall() -> u64 {
        read(libc::CLOCK_REALTIME_COARSE)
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
