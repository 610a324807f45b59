//! The background tasks that a namespace relies on, and their latest heartbeats.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::{self, Instant};

/// A worker without a heartbeat for this long is stuck, and counts as failing.
const SILENCE: Duration = Duration::from_secs(45);
const MAX_WORKERS: usize = 1024;

/// A background task in this process, such as an outbox relay or a change-capture follower.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Worker {
    /// `relay`, `follower` or `queue`, or the word that another extension has chosen.
    pub role: String,
    /// What it works on: the relay's database, the follower's slot, or the write-behind queue.
    pub name: String,
    /// What it is doing.
    pub state: WorkerState,
    /// The time since it was last up to date. It is zero while it stands by.
    pub lag: Duration,
}

/// What a [`Worker`] is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkerState {
    /// It does its job.
    Working,
    /// It leaves the job to another process.
    StandingBy,
    /// It cannot do its job and keeps trying, or it has been stuck for 45 seconds.
    Failing,
    /// Its task has ended.
    Stopped,
}

impl WorkerState {
    /// In the order of their numbers.
    #[cfg(feature = "admin")]
    pub(crate) const ALL: [Self; 4] = [
        Self::Working,
        Self::StandingBy,
        Self::Failing,
        Self::Stopped,
    ];
}

#[derive(Default)]
pub(crate) struct Workers {
    /// By role and name.
    beats: Mutex<BTreeMap<(&'static str, String), Beat>>,
    pub started: Notify,
}

struct Beat {
    state: WorkerState,
    at: Instant,
    /// How far behind the worker was then.
    lag: Duration,
}

impl Beat {
    fn lag_at(&self, now: Instant) -> Duration {
        match self.state {
            WorkerState::StandingBy => Duration::ZERO,
            _ => self.lag.saturating_add(now - self.at),
        }
    }
}

impl Workers {
    /// Without a `lag`, the worker goes on falling behind from where it was.
    pub fn beat(&self, role: &'static str, name: &str, state: WorkerState, lag: Option<Duration>) {
        let (mut beats, at, key) = (self.beats.lock(), clock::precise(), (role, name.into()));
        let last = beats.get(&key).map(|beat| beat.lag_at(at));
        if last.is_none() {
            if beats.len() >= MAX_WORKERS {
                return;
            }
            self.started.notify_one();
        }
        let lag = lag.or(last).unwrap_or_default();
        beats.insert(key, Beat { state, at, lag });
    }

    pub fn list(&self) -> Vec<Worker> {
        self.list_at(clock::precise())
    }

    fn list_at(&self, now: Instant) -> Vec<Worker> {
        let beats = self.beats.lock();
        let workers = beats.iter().map(|((role, name), beat)| Worker {
            role: (*role).into(),
            name: name.clone(),
            state: match now - beat.at >= SILENCE {
                true => beat.state.max(WorkerState::Failing),
                false => beat.state,
            },
            lag: beat.lag_at(now),
        });
        workers.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_that_fails_or_is_stuck_goes_on_falling_behind() {
        let (workers, lag) = (Workers::default(), Duration::from_secs(100));
        workers.beat("relay", "shop", WorkerState::Working, Some(lag));
        assert_eq!(workers.list()[0].state, WorkerState::Working);
        let stuck = &workers.list_at(clock::after(SILENCE))[0];
        assert!(stuck.state == WorkerState::Failing && stuck.lag >= lag + SILENCE);
        workers.beat("relay", "shop", WorkerState::Stopped, None);
        let stopped = &workers.list_at(clock::after(SILENCE))[0];
        assert!(stopped.state == WorkerState::Stopped && stopped.lag >= lag + SILENCE);
    }
}
