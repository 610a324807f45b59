//! `cachectl watch`

use std::convert::Infallible;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use cache_runtime::Error;
use cache_runtime::admin::{Event, Watch};

use crate::connect::Redis;
use crate::exit::interrupted;
use crate::output::{note, print};

/// Failures that are closer together are one outage.
const QUIET: Duration = Duration::from_secs(10);

pub async fn run(redis: &Redis) -> Result<ExitCode> {
    let (watch, namespace) = (redis.admin()?.watch().await?, redis.namespace()?);
    tokio::select! {
        // The signals are caught before the first line says that they may be sent.
        biased;
        result = interrupted() => result?,
        result = follow(watch, namespace) => match result? {},
    }
    Ok(ExitCode::SUCCESS)
}

async fn follow(mut watch: Watch, namespace: &str) -> Result<Infallible> {
    note(format!("Watching {namespace}. Press Ctrl-C to stop."));
    let mut failed: Option<Instant> = None;
    loop {
        match watch.next().await {
            Ok(events) => {
                failed = None;
                let now = humantime::format_rfc3339_millis(SystemTime::now());
                print(events.iter().map(|event| format!("{now} {}", text(event))))?;
            }
            Err(error @ Error::Unreachable(_)) => {
                let last = failed.replace(Instant::now());
                if last.is_none_or(|last| last.elapsed() > QUIET) {
                    note(format!("warning: {error}; still trying"));
                }
            }
            Err(error) => return Err(error.into()),
        }
    }
}

fn text(event: &Event) -> String {
    match event {
        Event::Evicted(tag) => format!("evicted {tag}"),
        Event::Held(tag) => format!("held {tag}"),
        Event::Missed => "missed some evictions, which Redis has already forgotten".into(),
        Event::Reset => "reset after a restart, failover or flush: every entry is a miss".into(),
    }
}
