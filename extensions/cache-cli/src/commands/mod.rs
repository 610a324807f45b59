//! The commands, one a file.

mod cdc;
mod relay;

use std::process::ExitCode;

use crate::connect::Redis;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Evict for every change to the Postgres tables in a rules file, until stopped
    Cdc(cdc::Args),
    /// Deliver the evictions that crashes and outages left in the Postgres outbox, until stopped
    Relay(relay::Args),
}

impl Command {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        match self {
            Self::Cdc(args) => args.run(redis).await,
            Self::Relay(args) => args.run(redis).await,
        }
    }
}
