//! Which relays, followers and queues are running, and which have gone.

use std::collections::HashMap;
use std::time::Duration;

use super::census::host_of;
use super::{Admin, printable};
use crate::clock::StoreTime;
use crate::redis::coordinator::{Question, Report};
use crate::{Error, WorkerState};

/// A relay or follower that no process has run for this long is taken to be retired.
const RETIRED: Duration = Duration::from_secs(7 * 24 * 3600);

/// A [`Worker`](crate::Worker) in one of the namespace's processes, or the last that was seen of one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// As in [`Worker`](crate::Worker).
    pub role: String,
    /// As in [`Worker`](crate::Worker). It is not escaped.
    pub name: String,
    /// The name of its process's host.
    pub host: String,
    /// `None` if no process has answered for this role and name.
    pub state: Option<WorkerState>,
    /// The time since it was last up to date. Without a state, it is the time since it was last seen
    /// running, which it may have been for up to an hour more.
    pub lag: Duration,
}

impl Admin {
    /// Asks every cache for its workers, and adds those that have run in the last week and that none
    /// answers for. They come in the order of their roles and names.
    pub async fn workers(&self) -> Result<Vec<WorkerStatus>, Error> {
        self.redis.overview().await?;
        let (recorded, now) = (self.redis.workers().await?, self.redis.now());
        let recorded = recorded.iter().filter_map(|row| last_seen(row, now));
        // A queue may hold writes for any length of time.
        let mut gone = Vec::from_iter(recorded.filter(|w| w.lag < RETIRED || w.role == "queue"));
        let is_in = |reports: &HashMap<String, Report>, known: &WorkerStatus| {
            let mut running = reports.values().flat_map(|report| &report.workers);
            running.any(|(role, name, ..)| printable(role) == known.role && *name == known.name)
        };
        let has_all = |reports: &_| gone.iter().all(|known| is_in(reports, known));
        let reports = self.census(Question::Workers, has_all).await?.reports;
        gone.retain(|known| !is_in(&reports, known));
        let mut workers = gone;
        for (cache, report) in reports {
            let status = |(role, name, state, lag): (String, _, usize, _)| WorkerStatus {
                role: printable(&role),
                name,
                host: printable(host_of(&cache)),
                state: WorkerState::ALL.get(state).copied(),
                lag,
            };
            workers.extend(report.workers.into_iter().map(status));
        }
        workers.sort_by_cached_key(|w| (w.role.clone(), w.name.clone(), w.state, w.host.clone()));
        Ok(workers)
    }
}

/// Reads a field and a value of the hash that `census.lua` writes.
fn last_seen((worker, seen): (&String, &String), now: StoreTime) -> Option<WorkerStatus> {
    let ((role, name), (millis, cache)) = (worker.split_once(' ')?, seen.split_once(' ')?);
    Some(WorkerStatus {
        role: printable(role),
        name: name.into(),
        host: printable(host_of(cache)),
        state: None,
        lag: now - StoreTime::from_micros(millis.parse::<u64>().ok()?.saturating_mul(1000)),
    })
}
