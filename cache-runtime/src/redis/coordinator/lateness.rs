//! An evictor's account of how late each reader has been, to tell a slow reader from a slow fleet.

use std::time::{Duration, Instant};

use foldhash::HashMap;

/// A reader is slow if it has been this many times as late as most, and later than the evictor itself.
const SLOWNESS: u32 = 4;
const HALF_LIFE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Lateness {
    readers: HashMap<String, Duration>,
    /// How late this process's own timers and round trips have been.
    own: Duration,
    halved: Option<Instant>,
}

impl Lateness {
    /// Adds `span` for each of the `late` readers, and `own` for this process.
    pub fn add<'a>(
        &mut self,
        late: impl Iterator<Item = &'a String>,
        span: Duration,
        own: Duration,
    ) {
        if self.halved.is_none_or(|time| time.elapsed() >= HALF_LIFE) {
            self.halved = Some(Instant::now());
            self.own /= 2;
            self.readers.retain(|_, total| {
                *total /= 2;
                total.as_millis() > 0
            });
        }
        self.own += own;
        for reader in late {
            *self.readers.entry(reader.clone()).or_default() += span;
        }
    }

    /// The slow ones in a fleet with this many readers.
    pub fn slow(&self, readers: usize) -> impl Iterator<Item = &String> {
        let mut totals = Vec::from_iter(self.readers.values().copied());
        totals.sort_unstable_by(|a, b| b.cmp(a));
        let median = totals
            .get((readers / 2).max(1))
            .copied()
            .unwrap_or_default();
        let limit = self.own.max(SLOWNESS * median);
        let slow = self
            .readers
            .iter()
            .filter(move |(_, total)| **total > limit);
        slow.map(|(reader, _)| reader)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reader's lateness and the evictor's own, in milliseconds.
    fn slow(totals: &[u64], own: u64) -> Vec<String> {
        let mut lateness = Lateness::default();
        lateness.add([].iter(), Duration::ZERO, Duration::from_millis(own));
        for (index, &total) in totals.iter().enumerate() {
            let span = Duration::from_millis(total);
            lateness.add([index.to_string()].iter(), span, Duration::ZERO);
        }
        let mut slow = Vec::from_iter(lateness.slow(totals.len()).cloned());
        slow.sort();
        slow
    }

    #[test]
    fn a_reader_is_slow_only_beside_others_and_an_evictor_that_are_not() {
        assert_eq!(slow(&[200], 10), ["0"]);
        assert_eq!(slow(&[0, 200, 20], 10), ["1"]);
        assert_eq!(slow(&[300, 200, 20, 0, 0, 0], 30), ["0", "1"]);
        assert_eq!(slow(&[300, 200, 100], 10), [""; 0]);
        assert_eq!(slow(&[200, 0], 250), [""; 0]);
    }
}
