//! What the commands that ask every process for figures have in common.

use std::time::Duration;

use anyhow::{Result, ensure};
use cache_runtime::admin::Survey;
use serde_json::{Value, json};

use crate::output::{count, note, span};

#[derive(clap::Args)]
pub struct Window {
    /// How long to count, such as 30s or 2m
    #[arg(long = "for", value_name = "TIME", default_value = "5s", value_parser = parse)]
    window: Duration,
}

fn parse(text: &str) -> Result<Duration> {
    let window = humantime::parse_duration(text.trim())?;
    ensure!((1..=3600).contains(&window.as_secs()), "expected 1s to 1h");
    Ok(window)
}

impl Window {
    /// Tells the operator how long the wait will be, and returns that.
    pub fn begin(&self) -> Duration {
        note(format!("Counting for {}...", span(self.window)));
        self.window
    }
}

pub fn ensure_answered(caches: usize) -> Result<()> {
    ensure!(
        caches > 0,
        "no process answered: none is running with this namespace and this release"
    );
    Ok(())
}

pub fn heading(window: Duration, caches: usize) -> String {
    let processes = count(caches as u64, "process", "processes");
    format!("Counted over the last {}, in {processes}.", span(window))
}

/// The JSON object and the first lines of text, to which the caller adds the rows.
pub fn describe<T>(survey: &Survey<T>) -> (Value, Vec<String>) {
    let mut lines = vec![heading(survey.window, survey.caches)];
    if survey.unanswered > 0 {
        let others = count(survey.unanswered as u64, "other", "others");
        lines.push(format!(
            "{others} did not answer: look for a paused or starved process, or an older release."
        ));
    }
    let json = json!({
        "window_seconds": survey.window.as_secs_f64(),
        "processes": survey.caches,
        "unanswered": survey.unanswered,
    });
    (json, lines)
}
