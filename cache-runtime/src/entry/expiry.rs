//! The age of an entry: when it expires, and when a reader should reload it.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use crate::clock::{AtomicTime, CacheTime, OfCache, TICK, nanos};
use crate::declared::Function;

/// The chance of an early reload, per read, is under e^-8 this many load times before the expiry.
const EARLY_WINDOW: u64 = 8;
/// How long a claim to reload keeps other readers from making one.
const CLAIM: Duration = Duration::from_millis(100);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Expiry {
    pub born: CacheTime,
    pub expires: CacheTime,
    /// The load began in the backstop's window. The entry counts as evicted once it has expired, and
    /// a reload before then would be provisional too.
    pub is_provisional: bool,
    reload_after: AtomicTime<OfCache>,
    load_micros: u32,
    failures: AtomicU8,
}

impl Clone for Expiry {
    fn clone(&self) -> Self {
        Self {
            reload_after: AtomicTime::new(self.reload_after.get()),
            failures: self.failures.load(Relaxed).into(),
            ..*self
        }
    }
}

impl Expiry {
    pub fn new(
        function: &Function,
        born: CacheTime,
        expires: CacheTime,
        load_time: Duration,
        is_provisional: bool,
    ) -> Self {
        let span = expires - born;
        let lead = match function.refresh {
            _ if is_provisional => Duration::ZERO,
            Some(share) => span.mul_f64(1.0 - share),
            None if function.early && function.stale.is_zero() => {
                // Only the last tenth of the lifetime is given up, unless a load needs longer.
                // `Duration`'s own arithmetic would cost a hit in Redis a hundredth of its time.
                let (span, load) = (nanos(span), nanos(load_time));
                let most = (span / 10).max(load.saturating_add(load / 2)).min(span / 2);
                Duration::from_nanos(load.saturating_mul(EARLY_WINDOW).min(most))
            }
            None => Duration::ZERO,
        };
        Self {
            born,
            expires,
            is_provisional,
            reload_after: AtomicTime::new(expires - lead),
            load_micros: load_time.as_micros().try_into().unwrap_or(u32::MAX),
            failures: 0.into(),
        }
    }

    /// The expiry under this TTL, if that ends the entry sooner.
    #[inline]
    pub fn limited_to(&self, function: &Function, ttl: Duration) -> Option<Self> {
        let expires = self.born + ttl;
        (expires < self.expires).then(|| {
            Self::new(
                function,
                self.born,
                expires,
                self.load_time(),
                self.is_provisional,
            )
        })
    }

    pub fn load_time(&self) -> Duration {
        Duration::from_micros(self.load_micros.into())
    }

    /// Whether the entry has neither expired nor become due for a reload. `now` may lag by a tick.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_fresh(&self, now: CacheTime) -> bool {
        now + TICK < self.reload_after.get().min(self.expires)
    }

    /// Whether this reader is to reload the entry. Of several at once, one is.
    pub fn claim_reload(&self, function: &Function, now: CacheTime) -> bool {
        let after = self.reload_after.get();
        // XFetch: the longer a load takes and the nearer the expiry, the likelier a reader goes early.
        let head_start = || self.load_time().as_secs_f64() * -fastrand::f64().ln();
        let goes_early = || head_start() >= (self.expires - now).as_secs_f64();
        now >= after
            && (function.reloads_in_background() || (function.early && goes_early()))
            && self.reload_after.replace_if(after, now + CLAIM)
    }

    /// Doubles the pause with each failed reload, up to a second.
    pub fn back_off(&self, now: CacheTime) {
        let failures = self.failures.load(Relaxed).min(2);
        self.failures.store(failures + 1, Relaxed);
        self.reload_after.set(now + FIRST_BACKOFF * (1 << failures));
    }
}
