//! For how long a process may trust its own copy of the marks.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use crate::clock::{self, Instant, WallTime};
use crate::sync::AtomicU64;

/// How long an evictor waits for a silent reader. Part of the protocol between releases.
pub(crate) const LEASE: Duration = Duration::from_millis(500);
/// A reader stops this much sooner, for drift between machines and the lag of the coarse clock.
const MARGIN: Duration = Duration::from_millis(50);
const TRUSTED: Duration = LEASE.saturating_sub(MARGIN);

const FOREVER: u64 = u64::MAX;
const ENDED: u64 = 0;

/// The moment before a renewal was sent. A lease runs from then, since the reply may be of any age.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sent {
    monotonic: Instant,
    wall: WallTime,
}

impl Sent {
    pub fn now() -> Self {
        Self {
            monotonic: clock::coarse(),
            wall: clock::wall(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Lease {
    /// The nanoseconds of an `Instant`, or `FOREVER` or `ENDED`, so that a hit makes one load.
    until: AtomicU64,
    /// The monotonic clock stops while a machine is suspended, so the wall clock can end a lease
    /// too. It never extends one.
    wall_until: AtomicU64,
    /// The last reading of the coarse clock at which the wall clock had not ended the lease. The kernel
    /// moves both clocks together, so a hit in the same tick need not read the second.
    awake_at: std::sync::atomic::AtomicU64,
}

impl Lease {
    pub fn forever() -> Self {
        Self {
            until: FOREVER.into(),
            wall_until: FOREVER.into(),
            awake_at: 0.into(),
        }
    }

    pub fn lapsed() -> Self {
        Self {
            until: clock::coarse().as_nanos().max(1).into(),
            wall_until: 0.into(),
            awake_at: 0.into(),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_held(&self, now: Instant) -> bool {
        let until = self.until.load(Acquire);
        let is_awake = || self.awake_at.load(Relaxed) == now.as_nanos() || self.is_awake(now);
        until == FOREVER || (now.as_nanos() < until && is_awake())
    }

    #[cold]
    fn is_awake(&self, now: Instant) -> bool {
        let is_awake = clock::wall().as_nanos() < self.wall_until.load(Acquire);
        if is_awake && clock::HAS_TICKS {
            self.awake_at.store(now.as_nanos(), Relaxed);
        }
        is_awake
    }

    pub(super) fn was_granted(&self) -> bool {
        self.wall_until.load(Acquire) != 0
    }

    pub fn lapsed_for(&self) -> Duration {
        clock::precise() - Instant::from_nanos(self.until.load(Acquire))
    }

    /// Call it only once the renewal's marks are applied.
    pub(super) fn extend(&self, sent: Sent) {
        self.wall_until
            .store((sent.wall + TRUSTED).as_nanos(), Release);
        let unless_ended =
            |until| (until != ENDED).then_some((sent.monotonic + TRUSTED).as_nanos());
        let _ = self.until.fetch_update(AcqRel, Acquire, unless_ended);
    }

    /// Interrupts or resumes a lease that was for ever, to simulate an outage.
    pub fn suspend(&self, is_suspended: bool) {
        const LAPSED: u64 = 1;
        let until = if is_suspended { LAPSED } else { FOREVER };
        let unless_ended = |old| (old != ENDED).then_some(until);
        let _ = self.until.fetch_update(AcqRel, Acquire, unless_ended);
    }

    /// Ends the lease until a renewal extends it again.
    pub fn give_back(&self) {
        let now = clock::coarse().as_nanos().max(1);
        let _ = self
            .until
            .fetch_update(AcqRel, Acquire, |until| Some(until.min(now)));
    }

    /// Ends the lease permanently: no later renewal extends it.
    pub fn end(&self) {
        self.until.store(ENDED, Release);
    }

    pub fn has_ended(&self) -> bool {
        self.until.load(Acquire) == ENDED
    }
}
