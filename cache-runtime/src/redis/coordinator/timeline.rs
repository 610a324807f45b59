//! When the head stood where. A mark has a position and no time, so this is what dates an eviction for
//! an operator. It is made from the replies that a process gets anyway.

use crate::validity::{Epoch, Position, Stamp};

/// Positions that follow each other more closely than this share a reading.
const FINEST_MILLIS: u64 = 100;
/// Thinning blurs a time by at most this fraction of its age.
const BLUR: u64 = 16;
/// After thinning, about 600 are left of a year's readings.
const MAX_READINGS: usize = 1024;

/// Two times of Redis's clock, in milliseconds, between which something happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bounds {
    /// Absent if it happened before the process first heard of the epoch.
    pub after: Option<u64>,
    pub by: u64,
}

#[derive(Default)]
pub(super) struct Timeline {
    epoch: Option<Epoch>,
    /// In the order of their positions.
    readings: Vec<Reading>,
}

/// The first and the last time at which the head was seen at a position.
#[derive(Clone, Copy)]
struct Reading {
    position: Position,
    first: u64,
    last: u64,
}

impl Timeline {
    pub fn note(&mut self, Stamp { epoch, position }: Stamp, millis: u64) {
        if self.epoch.replace(epoch) != Some(epoch) {
            self.readings.clear();
        }
        let reading = Reading {
            position,
            first: millis,
            last: millis,
        };
        match &mut self.readings[..] {
            [.., latest] if position == latest.position => latest.last = latest.last.max(millis),
            [.., latest] if position < latest.position => {}
            [.., before, latest] if millis < before.last + FINEST_MILLIS => *latest = reading,
            _ => self.readings.push(reading),
        }
        if self.readings.len() >= MAX_READINGS {
            self.thin(millis);
        }
    }

    /// Drops each reading whose neighbours are close together for their age.
    fn thin(&mut self, now: u64) {
        let mut kept = Vec::<Reading>::new();
        for (index, &reading) in self.readings.iter().enumerate() {
            let neighbours = kept.last().zip(self.readings.get(index + 1));
            let is_spare = neighbours.is_some_and(|(before, next)| {
                next.first.saturating_sub(before.last) <= now.saturating_sub(next.first) / BLUR
            });
            kept.extend((!is_spare).then_some(reading));
        }
        // This bounds it even if Redis's clock has jumped about.
        kept.drain(..kept.len().saturating_sub(MAX_READINGS * 3 / 4));
        self.readings = kept;
    }

    /// When the head reached `stamp`, if this process has seen it there or further.
    pub fn time_of(&self, stamp: Stamp) -> Option<Bounds> {
        self.epoch.filter(|&epoch| epoch == stamp.epoch)?;
        let index = (self.readings).partition_point(|reading| reading.position < stamp.position);
        let (earlier, later) = self.readings.split_at(index);
        Some(Bounds {
            after: earlier.last().map(|reading| reading.last),
            by: later.first()?.first,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(epoch: u64, position: u64) -> Stamp {
        Stamp {
            epoch: Epoch(epoch),
            position: Position(position),
        }
    }

    #[test]
    fn every_eviction_lies_within_its_bounds_which_are_close_for_their_age() {
        let (mut rng, mut timeline) = (fastrand::Rng::with_seed(3), Timeline::default());
        let (mut now, mut times) = (0, vec![0]);
        timeline.note(at(1, 0), now);
        for position in 1..50_000 {
            now += rng.u64(..50) << rng.u8(..12);
            // A reader renews until just before the eviction, and hears of it at once.
            timeline.note(at(1, position - 1), now);
            timeline.note(at(1, position), now);
            times.push(now);
            assert!(timeline.readings.len() < MAX_READINGS);
        }
        for (position, &time) in times.iter().enumerate().skip(1) {
            let Bounds { after, by } = timeline.time_of(at(1, position as u64)).unwrap();
            let after = after.unwrap();
            assert!((after..=by).contains(&time), "{position}");
            assert!(by - after <= FINEST_MILLIS.max((now - by) / BLUR));
        }
        assert_eq!(timeline.time_of(at(1, 50_000)), None);
    }

    #[test]
    fn an_eviction_from_before_the_process_began_has_only_one_bound() {
        let mut timeline = Timeline::default();
        timeline.note(at(1, 2), 1000);
        timeline.note(at(2, 9), 5000);
        let (after, by) = (None, 5000);
        assert_eq!(timeline.time_of(at(2, 3)), Some(Bounds { after, by }));
        assert_eq!(timeline.time_of(at(1, 2)), None);
    }
}
