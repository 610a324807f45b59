//! How far behind a follower is, as a time. It compares no clocks: it notes where the end of the WAL is
//! now, and sees how long the stream takes to get there.

use std::collections::VecDeque;
use std::time::Duration;

use sqlx::PgConnection;
use tokio::time::Instant;

use super::{Error, in_time};

const MAX_READINGS: usize = 1024;

#[derive(Default)]
pub(super) struct Lag {
    /// The ends of the WAL that the follower has yet to reach, each with when it was read.
    readings: VecDeque<(u64, Instant)>,
    reached: u64,
}

impl Lag {
    /// The follower has evicted for every commit before this position.
    pub fn reach(&mut self, position: u64) {
        self.reached = self.reached.max(position);
        let passed = (self.readings).partition_point(|&(end, _)| end <= self.reached);
        self.readings.drain(..passed);
    }

    /// Takes a reading, and returns the age of the oldest that has not been reached.
    pub async fn measure(&mut self, sql: &mut PgConnection) -> Result<Duration, Error> {
        let end = sqlx::query_scalar("SELECT (pg_current_wal_flush_lsn() - '0/0')::int8");
        let end: i64 = in_time(end.fetch_one(sql)).await?;
        Ok(self.note(end.cast_unsigned(), Instant::now()))
    }

    fn note(&mut self, end: u64, now: Instant) -> Duration {
        if self.readings.len() == MAX_READINGS {
            self.readings = self.readings.iter().copied().step_by(2).collect();
        }
        if end > self.readings.back().map_or(self.reached, |last| last.0) {
            self.readings.push_back((end, now));
        }
        (self.readings.front()).map_or(Duration::ZERO, |&(_, then)| now - then)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lag_is_the_time_since_the_wal_ended_where_the_follower_has_yet_to_get() {
        let (mut lag, start) = (Lag::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        for second in 0..5000 {
            assert_eq!(lag.note(100 + second, at(second)).as_secs(), second);
            assert!(lag.readings.len() <= MAX_READINGS);
        }
        lag.reach(5090);
        assert_eq!(lag.note(5099, at(5000)).as_secs(), 9);
        lag.reach(5099);
        assert_eq!(lag.note(5099, at(9000)), Duration::ZERO);
    }
}
