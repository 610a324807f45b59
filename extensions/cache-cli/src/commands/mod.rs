//! The commands, one a file.

mod relay;

use std::process::ExitCode;

use crate::connect::Redis;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Deliver the evictions that crashes and outages left in the Postgres outbox, until stopped
    Relay(relay::Args),
}

impl Command {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        match self {
            Self::Relay(args) => args.run(redis).await,
        }
    }
}
