//! Says, once per function, when caching it does little good.

use std::collections::HashMap;
use std::time::Duration;

use super::Event;
use super::observer::Counts;
use crate::clock::CacheTime;
use crate::declared::{Function, Warning};

/// Fewer could be a cold start or one stall.
const SLOW_LOADS: u64 = 3;
/// Any cache misses while it warms up, so a hit rate is judged only after this long and this many.
const WARM_UP: Duration = Duration::from_secs(10 * 60);
const MISSES: u64 = 1000;
/// Under one hit for this many misses is almost never.
const RARELY: u64 = 20;

#[derive(Default)]
pub(crate) struct Adviser {
    /// By the function's number.
    first_seen: HashMap<usize, CacheTime>,
}

impl Adviser {
    pub fn review(&mut self, functions: &[(&'static Function, Counts)], now: CacheTime) {
        for &(function, counts) in functions {
            let slow = counts.of(Event::SlowLoad);
            if slow >= SLOW_LOADS && slow * 2 > counts.of(Event::Load) {
                function.warn(Warning::TtlTooShort);
            }
            let since = *self.first_seen.entry(function.number()).or_insert(now);
            let misses = (counts.of(Event::Miss)).saturating_sub(counts.of(Event::LoadError));
            if now - since >= WARM_UP && misses >= MISSES && counts.hits() < misses / RARELY {
                function.warn(Warning::RarelyHit);
            }
        }
    }
}
