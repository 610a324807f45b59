//! What Redis says of itself, and how far back its marks reach.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clock::Instant;
use crate::validity::{Position, Stamp};

/// The span while no mark has been trimmed: the longest TTL.
const UNLIMITED: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const MAX_READINGS: usize = 256;

/// Redis's own figures, summed over its primaries. They include other programs' keys.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RedisStats {
    /// Bytes in use.
    pub memory: u64,
    /// The `maxmemory` limit, or 0 if there is none.
    pub max_memory: u64,
    /// Keys in all databases.
    pub keys: u64,
    /// Keys dropped for lack of memory since the servers started.
    pub dropped_keys: u64,
}

#[derive(Default)]
pub(crate) struct Server {
    pub stats: Option<RedisStats>,
    pub marks_span: Option<Duration>,
    /// Marks have positions and no times, so these say when the head stood where.
    readings: VecDeque<(Instant, Stamp)>,
}

impl Server {
    pub fn note(&mut self, now: Instant, head: Stamp, floor: Position) {
        let readings = &mut self.readings;
        readings.retain(|(_, then)| then.epoch == head.epoch);
        while (readings.get(1)).is_some_and(|(_, then)| then.position <= floor) {
            readings.pop_front();
        }
        if readings.len() == MAX_READINGS {
            *readings = readings.iter().copied().step_by(2).collect();
        }
        readings.push_back((now, head));
        // The rate since the oldest reading also stands in for the time before this process began.
        let (then, first) = readings[0];
        let moved = head.position.0.saturating_sub(first.position.0);
        let share = head.position.0.saturating_sub(floor.0) as f64 / moved as f64;
        self.marks_span = match (floor.0, moved) {
            (0, _) => Some(UNLIMITED),
            (_, 0) => None,
            _ => Some(
                Duration::from_nanos(((now - then).as_nanos() as f64 * share) as u64)
                    .min(UNLIMITED),
            ),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_span_of_the_marks_is_the_time_since_the_head_stood_at_the_floor() {
        let mut server = Server::default();
        let mut span_at = |second: u64, epoch, position: u64| {
            let floor = position.saturating_sub(250_000);
            let (epoch, position) = (crate::validity::Epoch(epoch), Position(position));
            let now = Instant::from_nanos(second * 1_000_000_000);
            server.note(now, Stamp { epoch, position }, Position(floor));
            assert!(server.readings.len() <= MAX_READINGS);
            server.marks_span.map(|span| span.as_secs_f64().round())
        };
        // A process that starts late has only the present rate, 10 a second, to go by.
        assert_eq!(span_at(0, 1, 1_000_000), None);
        for second in (15..=60_000).step_by(15) {
            assert_eq!(span_at(second, 1, 1_000_000 + second * 10), Some(25_000.0));
        }
        assert_eq!(span_at(60_015, 1, 1_850_000), Some(15.0));
        assert_eq!(span_at(60_030, 1, 2_100_000), Some(15.0));
        assert_eq!(span_at(60_045, 2, 5), Some(UNLIMITED.as_secs_f64()));
    }
}
