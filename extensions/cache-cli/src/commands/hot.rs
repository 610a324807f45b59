//! `cachectl hot`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;

use crate::connect::Redis;
use crate::output::{count, note, print, span};

#[derive(clap::Args)]
pub struct Args {
    /// How long to count, such as 30s or 2m
    #[arg(long = "for", value_name = "TIME", default_value = "5s", value_parser = window)]
    window: Duration,
    /// How many clusters to show in each list
    #[arg(long, value_name = "COUNT", default_value = "10", value_parser = clap::value_parser!(u8).range(1..))]
    top: u8,
}

fn window(text: &str) -> anyhow::Result<Duration> {
    let window = humantime::parse_duration(text.trim())?;
    ensure!((1..=3600).contains(&window.as_secs()), "expected 1s to 1h");
    Ok(window)
}

impl Args {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        let (admin, window) = (redis.admin()?, span(self.window));
        note(format!("Counting for {window}..."));
        let hot = admin.hot(self.window).await?;
        ensure!(
            hot.caches > 0,
            "no process answered: none is running with this namespace"
        );
        let processes = count(hot.caches as u64, "process", "processes");
        let mut lines = vec![format!("Counted over the last {window}, in {processes}.")];
        if !hot.is_exact {
            lines.push(
                "Counts may be low: a process saw very many clusters, or fell silent.".into(),
            );
        }
        for (what, counts) in [("loads", &hot.loads), ("evictions", &hot.evictions)] {
            lines.push(match counts.is_empty() {
                true => format!("\nNo {what}."),
                false => format!("\n{}\tPER SECOND\tCLUSTER", what.to_uppercase()),
            });
            lines.extend(counts.iter().take(self.top.into()).map(|(tag, count)| {
                let rate = *count as f64 / self.window.as_secs_f64();
                format!("{count}\t{rate:.1}\t{tag}")
            }));
        }
        print(lines)?;
        Ok(ExitCode::SUCCESS)
    }
}
