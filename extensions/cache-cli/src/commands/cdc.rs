//! `cachectl cdc`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use cache_postgres::cdc::{Follower, Rules};

use crate::connect::{Marks, Postgres, Redis};
use crate::exit::interrupted;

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
}

impl Args {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        let (rules, database) = (Rules::read(&self.rules)?, self.postgres.options()?);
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
