//! `cachectl watch`

use std::convert::Infallible;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use cache_runtime::Error;
use cache_runtime::admin::{Event, Watch};
use serde_json::json;

use crate::connect::Redis;
use crate::exit::interrupted;
use crate::output::{Format, json_line, note, print};

/// Failures that are closer together are one outage.
const QUIET: Duration = Duration::from_secs(10);

pub async fn run(redis: &Redis, format: Format) -> Result<()> {
    let (watch, namespace) = (redis.admin()?.watch().await?, redis.namespace()?);
    tokio::select! {
        // The signals are caught before the first line says that they may be sent.
        biased;
        result = interrupted() => result?,
        result = follow(watch, namespace, format) => match result? {},
    }
    Ok(())
}

async fn follow(mut watch: Watch, namespace: &str, format: Format) -> Result<Infallible> {
    note(format!("Watching {namespace}. Press Ctrl-C to stop."));
    let mut failed: Option<Instant> = None;
    loop {
        match watch.next().await {
            Ok(events) => {
                failed = None;
                let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
                print(events.iter().map(|event| line(&now, event, format)))?;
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

fn line(time: &str, event: &Event, format: Format) -> String {
    let (verb, target, rest) = match event {
        Event::Evicted(tag) => ("evicted", Some(tag.as_str()), ""),
        Event::Held(tag) => ("held", Some(tag.as_str()), ""),
        Event::Missed => (
            "missed",
            None,
            "some evictions, which Redis has already forgotten",
        ),
        Event::Reset => (
            "reset",
            None,
            "after a restart, failover or flush: every entry is a miss",
        ),
    };
    match format.json {
        true => json_line(&json!({"time": time, "event": verb, "target": target})),
        false => format!("{time} {verb} {}", target.unwrap_or(rest)),
    }
}
