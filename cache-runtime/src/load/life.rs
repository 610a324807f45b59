//! The age of an entry: when it expires, and when a reader should reload it.

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use crate::clock::TICK;
use crate::declared::Function;

const MILLISECOND: u64 = 1_000_000;
/// The chance of an early reload, per read, is under e^-8 this many load times before the expiry.
const EARLY_WINDOW: u64 = 8;
/// How long a claim to reload keeps other readers from making one.
const CLAIM: u64 = 100 * MILLISECOND;
const FIRST_BACKOFF: u64 = 250 * MILLISECOND;

/// Times are of the cache's clock.
#[derive(Debug)]
pub(crate) struct Life {
    pub born: u64,
    pub expires: u64,
    /// The load began in the backstop's window. The entry counts as evicted once it has expired, and
    /// a reload before then would be provisional too.
    pub is_provisional: bool,
    /// Until then, by the coarse clock, a hit has nothing to decide.
    calm_until: AtomicU64,
    reload_after: AtomicU64,
    load_micros: u32,
    failures: AtomicU8,
}

impl Life {
    pub fn new(
        function: &Function,
        born: u64,
        expires: u64,
        load_time: u64,
        is_provisional: bool,
    ) -> Self {
        let span = expires.saturating_sub(born);
        let lead = match function.refresh {
            _ if is_provisional => 0,
            Some(share) => (span as f64 * (1.0 - share)) as u64,
            None if function.early && function.stale.is_zero() => {
                (load_time * EARLY_WINDOW).min(span / 2)
            }
            None => 0,
        };
        let due = expires.saturating_sub(lead);
        Self {
            born,
            expires,
            is_provisional,
            calm_until: due.saturating_sub(TICK).into(),
            reload_after: due.into(),
            load_micros: (load_time / 1000).try_into().unwrap_or(u32::MAX),
            failures: 0.into(),
        }
    }

    pub fn load_time(&self) -> u64 {
        u64::from(self.load_micros) * 1000
    }

    #[inline]
    pub fn is_calm(&self, now: u64) -> bool {
        now < self.calm_until.load(Relaxed)
    }

    /// Whether this reader is to reload the entry. Of several at once, one is.
    pub fn claim_reload(&self, function: &Function, now: u64) -> bool {
        let after = self.reload_after.load(Relaxed);
        // The longer a load takes and the nearer the expiry, the likelier a reader goes early.
        let goes_early =
            || now as f64 - self.load_time() as f64 * fastrand::f64().ln() >= self.expires as f64;
        let is_claimed = now >= after
            && (function.reloads_in_background() || (function.early && goes_early()))
            && self
                .reload_after
                .compare_exchange(after, now + CLAIM, Relaxed, Relaxed)
                .is_ok();
        if is_claimed {
            self.rest_until(now + CLAIM);
        }
        is_claimed
    }

    /// Doubles the pause with each failed reload, up to half a minute.
    pub fn back_off(&self, now: u64) {
        let failures = self.failures.load(Relaxed).min(7);
        self.failures.store(failures + 1, Relaxed);
        self.rest_until(now + (FIRST_BACKOFF << failures));
    }

    fn rest_until(&self, time: u64) {
        self.reload_after.store(time, Relaxed);
        self.calm_until
            .store(time.min(self.expires).saturating_sub(TICK), Relaxed);
    }
}
