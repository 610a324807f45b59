//! `cachectl watch`

use std::convert::Infallible;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::Result;
use cache_runtime::Error;
use cache_runtime::admin::{Event, Watch};

use crate::connect::Redis;
use crate::exit::interrupted;
use crate::output::{note, print};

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
    let mut is_away = false;
    loop {
        match watch.next().await {
            Ok(events) => {
                is_away = false;
                let now = humantime::format_rfc3339_millis(SystemTime::now());
                print(events.iter().map(|event| format!("{now} {}", text(event))))?;
            }
            Err(error @ Error::Unreachable(_)) => {
                if !std::mem::replace(&mut is_away, true) {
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
