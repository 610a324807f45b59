//! Points in time, typed by their clock so that two clocks cannot be compared by mistake.

use std::marker::PhantomData;
use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A time of the clock `C`, in nanoseconds. All arithmetic on it saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time<C>(u64, PhantomData<C>);

macro_rules! clocks {
    ($($(#[$doc:meta])* $name:ident = $clock:ident;)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $clock;

        $(#[$doc])*
        pub(crate) type $name = Time<$clock>;
    )*};
}

clocks! {
    /// A time of this process's monotonic clock, which times leases and Redis's answers.
    Instant = Monotonic;
    /// A time of the clock by which one cache's entries age, and which a test can move forward.
    CacheTime = OfCache;
    /// A time of this machine's wall clock.
    WallTime = Wall;
    /// A time of the shared store's clock, in which expiries pass between processes.
    StoreTime = OfStore;
}

impl<C> Time<C> {
    /// Later than any other time.
    pub const NEVER: Self = Self::from_nanos(u64::MAX);

    #[inline]
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos, PhantomData)
    }

    pub const fn from_micros(micros: u64) -> Self {
        Self::from_nanos(micros.saturating_mul(1000))
    }

    pub const fn as_micros(&self) -> u64 {
        self.0 / 1000
    }

    #[inline]
    pub const fn as_nanos(&self) -> u64 {
        self.0
    }
}

#[inline]
pub(crate) fn nanos(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl<C> Add<Duration> for Time<C> {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self::from_nanos(self.0.saturating_add(nanos(span)))
    }
}

impl<C> Sub<Duration> for Time<C> {
    type Output = Self;

    #[inline]
    fn sub(self, span: Duration) -> Self {
        Self::from_nanos(self.0.saturating_sub(nanos(span)))
    }
}

impl<C> Sub for Time<C> {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A time that threads share. It orders no other memory.
#[derive(Debug, Default)]
pub(crate) struct AtomicTime<C>(AtomicU64, PhantomData<C>);

impl<C> AtomicTime<C> {
    pub const fn new(time: Time<C>) -> Self {
        Self(AtomicU64::new(time.as_nanos()), PhantomData)
    }

    #[inline]
    pub fn get(&self) -> Time<C> {
        Time::from_nanos(self.0.load(Relaxed))
    }

    pub fn set(&self, time: Time<C>) {
        self.0.store(time.0, Relaxed);
    }

    pub fn lower_to(&self, time: Time<C>) {
        self.0.fetch_min(time.0, Relaxed);
    }

    /// Sets it to `new` if it is still `old`, and returns whether it was.
    pub fn replace_if(&self, old: Time<C>, new: Time<C>) -> bool {
        (self.0.compare_exchange(old.0, new.0, Relaxed, Relaxed)).is_ok()
    }
}
