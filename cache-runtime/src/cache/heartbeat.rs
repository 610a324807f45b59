//! How a background task says that it is alive.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Cache;
use crate::observe::{Observer, WorkerState};

/// Shows a background task as a [`Worker`](crate::Worker) in [`Cache::stats`], the metrics and `cachectl`.
///
/// Call one of its methods at least every 30 seconds. They only take a note in this process, and
/// Redis hears of the task when it starts, once an hour, and when an operator asks. Dropping the
/// heartbeat says that the task has stopped.
///
/// ```
/// use std::time::Duration;
/// use cache_runtime::{Cache, WorkerState, extension::Heartbeat};
///
/// let cache = Cache::memory();
/// let heartbeat = Heartbeat::new(&cache, "consumer", "orders");
/// heartbeat.working(Duration::ZERO);
/// assert_eq!(cache.stats().workers[0].state, WorkerState::Working);
/// drop(heartbeat);
/// assert_eq!(cache.stats().workers[0].state, WorkerState::Stopped);
/// ```
pub struct Heartbeat {
    observer: Arc<Observer>,
    role: &'static str,
    name: String,
}

impl Heartbeat {
    /// `role` is one word. Tasks with the same role and name can stand in for each other.
    pub fn new(cache: &Cache, role: &'static str, name: impl Into<String>) -> Self {
        Self {
            observer: cache.in_this_process().0.observer.clone(),
            role,
            name: name.into(),
        }
    }

    /// The task does its job, and has dealt with everything that is older than `lag`.
    pub fn working(&self, lag: Duration) {
        self.beat(WorkerState::Working, Some(lag));
    }

    /// The task leaves its job to another process.
    pub fn standing_by(&self) {
        self.beat(WorkerState::StandingBy, None);
    }

    /// The task cannot do its job, and will try again.
    pub fn failing(&self) {
        self.beat(WorkerState::Failing, None);
    }

    fn beat(&self, state: WorkerState, lag: Option<Duration>) {
        (self.observer.workers).beat(self.role, &self.name, state, lag);
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.beat(WorkerState::Stopped, None);
    }
}

impl fmt::Debug for Heartbeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Heartbeat")
            .field("role", &self.role)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
