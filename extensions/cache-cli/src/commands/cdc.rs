//! `cachectl cdc`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use cache_postgres::cdc::{Error, Follower, Report, Rules, check};

use crate::connect::{Marks, Postgres, Redis};
use crate::exit::interrupted;
use crate::output::{note, print};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    postgres: Postgres,
    #[command(flatten)]
    marks: Marks,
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
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        let (rules, database) = (Rules::read(&self.rules)?, self.postgres.options()?);
        if self.check || self.print_guard {
            let report = check(&redis.admin()?, database, &rules, self.slot.as_deref()).await?;
            match self.check {
                true => show(report)?,
                false => print(report.guard)?,
            }
            return Ok(ExitCode::SUCCESS);
        }
        let cache = redis.connect(&self.marks).await?;
        let mut builder = Follower::builder(&cache, database, rules)
            .again_after(self.again_after.unwrap_or_default());
        if let Some(slot) = self.slot {
            builder = builder.slot(slot);
        }
        let follower = builder.connect().await?;
        tokio::select! {
            never = follower.run() => match never {},
            result = interrupted() => result?,
        }
        // The slot keeps whatever is not yet evicted, so there is nothing to finish.
        Ok(ExitCode::SUCCESS)
    }
}

/// Fails if the report has a problem.
fn show(report: Report) -> anyhow::Result<()> {
    for warning in report.warnings {
        note(format!("warning: {warning}"));
    }
    if !report.problems.is_empty() {
        return Err(Error::Unfit(report.problems).into());
    }
    Ok(print(report.rules)?)
}
