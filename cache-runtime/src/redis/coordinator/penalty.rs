//! Deciding when a reader has kept writes waiting so often that it should do without a lease.

use std::time::{Duration, Instant};

/// Blame is counted over this span.
const WINDOW: Duration = Duration::from_secs(10);
/// Blame that comes closer together than this is for the same pause.
const SAME_PAUSE: Duration = Duration::from_millis(100);
/// How many pauses in a window earn a first penalty. One earns the next, which is twice as long.
const PAUSES: u32 = 3;
/// A reader is left alone unless it has delayed at least one eviction in this many.
const TOLERANCE: u64 = 20;
const FIRST: Duration = Duration::from_secs(5);
const LONGEST: Duration = Duration::from_secs(160);
/// A penalty that ended this long ago is forgotten.
const PROBATION: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Penalty {
    window: Option<Window>,
    /// When the last penalty ends, and how long it was.
    last: Option<(Instant, Duration)>,
}

struct Window {
    began: Instant,
    /// The count of messages of pushes when it began.
    messages: u64,
    delayed: u64,
    pauses: u32,
    last_blame: Option<Instant>,
}

impl Penalty {
    /// Also begins a new window when one is due. `messages` counts all that the reader has had.
    pub fn is_running(&mut self, now: Instant, messages: u64) -> bool {
        let is_running = self.last.is_some_and(|(until, _)| now < until);
        self.window
            .take_if(|window| is_running || now >= window.began + WINDOW);
        self.window.get_or_insert(Window {
            began: now,
            messages,
            delayed: 0,
            pauses: 0,
            last_blame: None,
        });
        is_running
    }

    /// Returns the length of the penalty that this begins, if it begins one.
    pub fn blame(&mut self, now: Instant, evictions: u64, messages: u64) -> Option<Duration> {
        let is_running = self.is_running(now, messages);
        let window = self.window.as_mut().filter(|_| !is_running)?;
        window.delayed = window.delayed.saturating_add(evictions);
        let previous = window.last_blame.replace(now);
        window.pauses += u32::from(previous.is_none_or(|time| now >= time + SAME_PAUSE));
        let earlier = self.last.filter(|&(until, _)| now < until + PROBATION);
        let is_a_tax = window.delayed.saturating_mul(TOLERANCE) >= messages - window.messages;
        if !is_a_tax || (earlier.is_none() && window.pauses < PAUSES) {
            return None;
        }
        let span = earlier.map_or(FIRST, |(_, span)| LONGEST.min(span * 2));
        self.last = Some((now + span, span));
        Some(span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blames a reader at each of these times, for 10 evictions out of `messages` more.
    fn penalties(millis: &[u64], messages: u64) -> Vec<u64> {
        let (mut penalty, start) = (Penalty::default(), Instant::now());
        penalty.is_running(start, 0);
        let blame = |(index, &millis)| {
            let now = start + Duration::from_millis(millis);
            let span = penalty.blame(now, 10, messages * (index as u64 + 1));
            span.map_or(0, |span| span.as_secs())
        };
        millis.iter().enumerate().map(blame).collect()
    }

    #[test]
    fn only_repeated_pauses_that_delay_many_writes_earn_a_penalty() {
        assert_eq!(penalties(&[0, 500, 1000], 50), [0, 0, 5]);
        assert_eq!(penalties(&[0, 20, 40, 60], 50), [0; 4]);
        assert_eq!(penalties(&[0, 6000, 12_000, 18_000], 50), [0; 4]);
        assert_eq!(penalties(&[0, 500, 1000, 1500], 1000), [0; 4]);
    }

    #[test]
    fn a_penalty_doubles_until_the_reader_has_behaved_for_a_while() {
        let times = [0, 500, 1000, 2000, 7000, 18_000, 100_000];
        assert_eq!(penalties(&times, 50), [0, 0, 5, 0, 10, 20, 0]);
    }
}
