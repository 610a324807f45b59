//! `cachectl cdc`

use std::path::PathBuf;
use std::time::Duration;

use cache_postgres::cdc::{Error, Follower, Report, Rules, check};
use serde_json::json;

use crate::connect::{Marks, Postgres, Redis};
use crate::monitor::Monitor;
use crate::output::{Format, note};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    postgres: Postgres,
    #[command(flatten)]
    marks: Marks,
    #[command(flatten)]
    monitor: Monitor,
    /// The TOML file that says what each table's rows evict
    #[arg(long, value_name = "FILE")]
    rules: PathBuf,
    /// The name of the slot and the publication [default: from the namespace and the database]
    #[arg(long, value_name = "NAME")]
    slot: Option<String>,
    /// Evict a second time this much later, such as 2s, for services that read lagging replicas
    #[arg(long, value_name = "DELAY", value_parser = humantime::parse_duration)]
    again_after: Option<Duration>,
    /// Check the rules against the database and the services' kinds, change nothing, and exit
    #[arg(long)]
    check: bool,
    /// Print the SQL with which a superuser creates the guard, unless it exists, and exit
    #[arg(long, conflicts_with = "check")]
    print_guard: bool,
}

impl Args {
    pub async fn run(self, redis: &Redis, format: Format) -> anyhow::Result<()> {
        let (rules, database) = (Rules::read(&self.rules)?, self.postgres.options()?);
        if self.check || self.print_guard {
            let report = check(&redis.admin()?, database, &rules, self.slot.as_deref()).await?;
            return match self.check {
                true => show(report, format),
                false => format.print(json!({"guard": report.guard}), &report.guard),
            };
        }
        let cache = redis.connect(&self.marks).await?;
        let mut builder = Follower::builder(&cache, database, rules)
            .again_after(self.again_after.unwrap_or_default());
        if let Some(slot) = self.slot {
            builder = builder.slot(slot);
        }
        let follow = async { Ok(builder.connect().await?.run().await) };
        // The slot keeps whatever is not yet evicted, so there is nothing to finish afterwards.
        self.monitor.run(&cache, follow).await
    }
}

/// Fails if the report has a problem.
fn show(report: Report, format: Format) -> anyhow::Result<()> {
    for warning in &report.warnings {
        note(format!("warning: {warning}"));
    }
    let json =
        json!({"rules": report.rules, "warnings": report.warnings, "problems": report.problems});
    if report.problems.is_empty() {
        return format.print(json, report.rules);
    }
    // The verdict stands even if nobody reads the report.
    let _ = format.print(json, None::<String>);
    Err(Error::Unfit(report.problems).into())
}
