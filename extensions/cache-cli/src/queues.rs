//! Showing the write-behind queues, and what is wrong with them.

use std::time::Duration;

use cache_runtime::admin::QueueStatus;
use serde_json::{Value, json};

use crate::output::{Problem, count, quoted, size, span};

/// The age at which the alert `CacheBacklogOld` begins to count.
const OLD: Duration = Duration::from_secs(60);

/// Empty if there are none.
pub fn table(queues: &[QueueStatus]) -> Vec<String> {
    let row = |queue: &QueueStatus| {
        let oldest = match queue.waiting {
            0 => "-".into(),
            _ => span(queue.oldest_age).to_string(),
        };
        let (name, bytes, aside) = (
            quoted(&queue.name),
            size(queue.bytes),
            queue.set_aside.len(),
        );
        let (waiting, flushers, lost) = (queue.waiting, queue.flushers, queue.lost);
        format!("{name}\t{waiting}\t{oldest}\t{bytes}\t{flushers}\t{aside}\t{lost}")
    };
    let heading = "\nQUEUE\tWAITING\tOLDEST\tSIZE\tFLUSHERS\tSET ASIDE\tLOST";
    let heading = (!queues.is_empty()).then(|| heading.to_owned());
    heading.into_iter().chain(queues.iter().map(row)).collect()
}

pub fn as_json(queues: &[QueueStatus]) -> Value {
    let row = |queue: &QueueStatus| {
        json!({
            "name": queue.name,
            "waiting": queue.waiting,
            "oldest_age_seconds": queue.oldest_age.as_secs_f64(),
            "bytes": queue.bytes,
            "flushers": queue.flushers,
            "attempts": queue.attempts,
            "set_aside": queue.set_aside.len(),
            "lost": queue.lost,
        })
    };
    queues.iter().map(row).collect()
}

pub fn problems(queues: &[QueueStatus]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for queue in queues {
        let name = quoted(&queue.name);
        let mut add = |found: String, fix: &str| {
            let (found, fix) = (format!("the queue {name} {found}"), fix.into());
            problems.push(Problem { found, fix });
        };
        if queue.waiting > 0 && queue.flushers == 0 {
            let found = "is stuck: no process flushes it".into();
            add(found, "start a service that calls `start` on it");
        } else if queue.attempts > 1 {
            let found = format!("is stuck: its first batch has had {} tries", queue.attempts);
            add(
                found,
                "read the error in the services' log; the batch is tried until it succeeds",
            );
        } else if queue.oldest_age >= OLD {
            let found = format!("is {} behind", span(queue.oldest_age));
            add(
                found,
                "look for a slow store, or for writes that no running build can read",
            );
        }
        if !queue.set_aside.is_empty() {
            let batches = count(queue.set_aside.len() as u64, "batch", "batches");
            let fix = format!("cachectl queue inspect {name}");
            add(format!("has set aside {batches}"), &fix);
        }
    }
    problems
}
