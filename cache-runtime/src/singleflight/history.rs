//! How a key's recent loads have ended, which tells whether waiting for the next is a good bet.
//!
//! Only keys whose results are not being stored have a history, as with Varnish's hit-for-miss.

use std::time::Duration;

use crate::clock::CacheTime;

/// The last outcome counts for at least this long, and for two load times.
const RECENT: Duration = Duration::from_secs(2);
/// A wait that went badly is remembered for this many load times, within `RECENT` and `LONGEST`. So
/// at most about one round of waiters in this many pays for trying again.
const WARY_LOADS: u32 = 200;
const LONGEST: Duration = Duration::from_secs(120);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LAST_BACKOFF: Duration = Duration::from_secs(1);

/// How a load ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Outcome {
    #[default]
    Stored,
    /// The result was evicted while it loaded, or the coordinator is away. It answers the callers that
    /// came before that.
    Outdated,
    /// The result has no lifetime, as a `None` has none. It answers the callers that came before it began.
    Uncacheable,
    /// The result is its caller's alone.
    Unshareable,
    /// An error or a panic, which is also its caller's alone.
    Failed,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct History {
    last: Outcome,
    last_until: CacheTime,
    load_time: Duration,
    /// Until then, a load has recently ended with nothing to share.
    unreliable_until: CacheTime,
    /// Until then, the callers' deadlines leave no time for a wait and then a load.
    impatient_until: CacheTime,
    backoff: Duration,
    /// When a caller that has a stale value to fall back on may next try the source.
    probe_at: CacheTime,
}

impl History {
    pub fn record(&mut self, outcome: Outcome, load_time: Duration, now: CacheTime) {
        // Loads that were running when the first failed say nothing new about the pause.
        if outcome != Outcome::Failed {
            self.backoff = Duration::ZERO;
        } else if now >= self.probe_at {
            self.backoff = (self.backoff * 2).clamp(FIRST_BACKOFF, LAST_BACKOFF);
            self.probe_at = now + self.backoff;
        }
        (self.last, self.load_time) = (outcome, load_time);
        self.last_until = now + RECENT.max(load_time * 2);
        if matches!(outcome, Outcome::Failed | Outcome::Unshareable) {
            self.unreliable_until = now + self.memory();
        }
    }

    /// Learns from a caller that was cancelled after `lived`, having waited for another's load or not.
    /// Returns until when callers count as impatient, if that has changed.
    pub fn record_cancellation(
        &mut self,
        has_waited: bool,
        lived: Duration,
        now: CacheTime,
    ) -> Option<CacheTime> {
        if !has_waited {
            // Loading at once did not help, so the source is slow, and sharing loads spares it.
            self.impatient_until = now;
        } else if lived > self.load_time && !self.load_time.is_zero() {
            self.impatient_until = now + self.memory();
        } else {
            return None;
        }
        Some(self.impatient_until)
    }

    fn memory(&self) -> Duration {
        (self.load_time * WARY_LOADS).clamp(RECENT, LONGEST)
    }

    pub fn last(&self, now: CacheTime) -> Outcome {
        match now < self.last_until {
            true => self.last,
            false => Outcome::Stored,
        }
    }

    /// Whether a caller should wait only for a load that is expected to answer it, and for no second one.
    pub fn is_wary(&self, now: CacheTime) -> bool {
        now < self.unreliable_until.max(self.impatient_until)
    }

    /// Whether the running load may well have nothing to share, and leave a waiter no time for its own.
    pub fn is_waiting_futile(&self, now: CacheTime) -> bool {
        matches!(self.last(now), Outcome::Failed | Outcome::Unshareable)
            || now < self.unreliable_until.min(self.impatient_until)
    }

    /// Whether another process's load can be expected to leave an entry.
    pub fn is_lock_useful(&self, now: CacheTime) -> bool {
        self.last(now) == Outcome::Stored && now >= self.impatient_until
    }

    pub fn is_probe_due(&self, now: CacheTime) -> bool {
        now >= self.probe_at
    }

    /// Whether it says anything that the default does not.
    pub fn is_telling(&self, now: CacheTime) -> bool {
        self.last(now) != Outcome::Stored || self.is_wary(now)
    }
}
