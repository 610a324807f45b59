//! `cachectl readers`

use std::time::Duration;

use cache_runtime::admin::{Host, Waiting};
use serde_json::{Value, json};

use super::status;
use crate::connect::Redis;
use crate::output::{Format, Problem, millis};
use crate::survey::{self, Window};

/// A reader that keeps up answers within a few round trips.
const SLOW: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[command(after_help = "\
A write returns when every reader has confirmed it. WAITS counts the evictions that a host was the
last to confirm, and WAITED is how long they took. EVER is the same since the writers started.")]
pub struct Args {
    #[command(flatten)]
    window: Window,
}

impl Args {
    pub async fn run(self, redis: &Redis, format: Format) -> anyhow::Result<()> {
        let survey = redis.admin()?.hosts(self.window.begin()).await?;
        let hosts = &survey.rows;
        if hosts.is_empty() {
            survey::ensure_answered(survey.caches)?;
        }
        let (mut json, mut lines) = survey::describe(&survey);
        lines.push(match hosts.is_empty() {
            true => "\nNo process has a lease, so no write waits.".into(),
            false => "\nHOST\tREADERS\tWAITS\tWAITED\tMEAN\tWAITS EVER\tWAITED EVER".into(),
        });
        lines.extend(hosts.iter().map(row));
        let problems = Vec::from_iter(hosts.iter().filter_map(problem));
        lines.extend(Problem::list(&problems));
        json["hosts"] = hosts.iter().map(as_json).collect();
        json["problems"] = Problem::as_json(&problems);
        format.print(json, lines)
    }
}

fn row(host: &Host) -> String {
    let cells = |waiting: Waiting| format!("{}\t{}", waiting.evictions, millis(waiting.time));
    let mean = host.recent.mean().map_or("-".into(), millis);
    let (name, readers) = (&host.name, host.readers.len());
    let (recent, total) = (cells(host.recent), cells(host.total));
    format!("{name}\t{readers}\t{recent}\t{mean}\t{total}")
}

fn problem(host: &Host) -> Option<Problem> {
    let name = &host.name;
    let found = match host.readers.iter().find(|reader| reader.is_silent) {
        Some(reader) => format!(
            "the reader {} is silent, so the next write waits",
            reader.name
        ),
        None => {
            let mean = host.recent.mean().filter(|&mean| mean >= SLOW)?;
            format!("writes waited a mean of {} for {name}", millis(mean))
        }
    };
    let fix = format!("look for a paused or starved process on {name}, or a slow network");
    Some(Problem { found, fix })
}

fn as_json(host: &Host) -> Value {
    let waiting = |w: Waiting| json!({"evictions": w.evictions, "seconds": w.time.as_secs_f64()});
    json!({
        "name": host.name,
        "readers": status::readers_as_json(&host.readers),
        "recent": waiting(host.recent),
        "total": waiting(host.total),
    })
}
