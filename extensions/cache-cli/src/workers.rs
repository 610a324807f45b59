//! Showing the relays and followers, and what is wrong with them.

use std::time::Duration;

use cache_runtime::WorkerState;
use cache_runtime::admin::WorkerStatus;
use serde_json::{Value, json};

use crate::output::{Problem, quoted, span};

/// A healthy one is up to about a second behind.
const BEHIND: Duration = Duration::from_secs(10);

/// Leaves out the members of queues, which are shown with their queues.
pub fn shown(workers: &[WorkerStatus]) -> impl Iterator<Item = &WorkerStatus> {
    workers.iter().filter(|worker| worker.role != "queue")
}

fn state(worker: &WorkerStatus) -> &'static str {
    match worker.state {
        Some(WorkerState::Working) => "working",
        Some(WorkerState::StandingBy) => "standing by",
        Some(WorkerState::Failing) => "failing",
        Some(WorkerState::Stopped) => "stopped",
        None => "gone",
    }
}

/// Empty if there are none.
pub fn table(workers: &[WorkerStatus]) -> Vec<String> {
    let row = |worker: &WorkerStatus| {
        let behind = match worker.state {
            Some(WorkerState::StandingBy) => "-".into(),
            Some(_) => span(worker.lag).to_string(),
            None => format!("last seen {} ago", span(worker.lag)),
        };
        let (role, name, host) = (&worker.role, quoted(&worker.name), &worker.host);
        format!("{role}\t{name}\t{host}\t{}\t{behind}", state(worker))
    };
    let mut lines = Vec::from_iter(shown(workers).map(row));
    if !lines.is_empty() {
        lines.insert(0, "\nWORKER\tNAME\tHOST\tSTATE\tBEHIND".into());
    }
    lines
}

pub fn as_json(workers: &[WorkerStatus]) -> Value {
    let row = |worker: &WorkerStatus| {
        let seconds = worker.lag.as_secs_f64();
        json!({
            "role": worker.role,
            "name": worker.name,
            "host": worker.host,
            "state": state(worker),
            "lag_seconds": worker.state.map(|_| seconds),
            "last_seen_seconds": worker.state.is_none().then_some(seconds),
        })
    };
    shown(workers).map(row).collect()
}

/// One for each role and name that no process is keeping up to date.
pub fn problems(workers: &[WorkerStatus]) -> Vec<Problem> {
    let workers = Vec::from_iter(shown(workers));
    let groups =
        workers.chunk_by(|one, other| (&one.role, &one.name) == (&other.role, &other.name));
    let best = groups.filter_map(|group| group.iter().min_by_key(|w| (w.state, w.lag)));
    best.filter_map(|worker| problem(worker)).collect()
}

fn problem(worker: &WorkerStatus) -> Option<Problem> {
    let (host, lag) = (&worker.host, span(worker.lag));
    let (found, fix) = match worker.state {
        Some(WorkerState::Working) if worker.lag < BEHIND => return None,
        Some(WorkerState::Working) => (
            format!("is {lag} behind"),
            format!("wait for it, and look for a bulk write or a starved process on {host}"),
        ),
        Some(WorkerState::StandingBy) => (
            "stands by for another that does not answer".into(),
            "look for a paused process, or one of an older release".into(),
        ),
        Some(WorkerState::Failing) => (
            format!("is failing, and is {lag} behind"),
            format!("read its log on {host}"),
        ),
        Some(WorkerState::Stopped) | None => (
            "is not running, or cannot reach Redis, so its evictions wait".into(),
            format!("start it again; it last ran on {host}"),
        ),
    };
    let found = format!("the {} of {} {found}", worker.role, quoted(&worker.name));
    Some(Problem { found, fix })
}
