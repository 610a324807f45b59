//! Backing off from servers that refuse the login. Managed services throttle clients that keep trying.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ::redis::{RedisError, RedisResult};
use parking_lot::Mutex;

use super::address::Address;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A refusal this old is forgotten, as its server may be gone for good.
const MEMORY: Duration = Duration::from_secs(60);

/// The pause after a failure that follows `earlier` others. It varies, so that a fleet does not keep step.
pub(crate) fn back_off(earlier: u32) -> Duration {
    let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(earlier));
    pause
        .min(LONGEST_PAUSE)
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// Kept by server, since one node of a cluster may get a new password later than the rest.
#[derive(Default)]
pub(super) struct Refusals(Mutex<HashMap<Address, Refusal>>);

struct Refusal {
    error: RedisError,
    earlier: u32,
    until: Instant,
}

impl Refusals {
    /// Repeats the server's last refusal while it is to be left alone.
    pub(super) fn check(&self, address: &Address) -> RedisResult<()> {
        match self.0.lock().get(address) {
            Some(refusal) if Instant::now() < refusal.until => Err(refusal.error.clone()),
            _ => Ok(()),
        }
    }

    pub(super) fn note(&self, address: &Address, error: &RedisError) {
        let (mut refusals, now) = (self.0.lock(), Instant::now());
        refusals.retain(|_, refusal| now < refusal.until + MEMORY);
        let earlier = match refusals.get(address) {
            // Connections that tried together count once.
            Some(last) if now < last.until => return,
            Some(last) => last.earlier.saturating_add(1),
            None => 0,
        };
        let refusal = Refusal {
            error: error.clone(),
            earlier,
            until: now + back_off(earlier),
        };
        refusals.insert(address.clone(), refusal);
    }

    pub(super) fn forget(&self, address: &Address) {
        self.0.lock().remove(address);
    }
}
