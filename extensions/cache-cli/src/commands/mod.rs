//! The commands, one a file.

mod cdc;
mod doctor;
mod evict;
mod hot;
mod ls;
mod purge;
mod relay;
mod status;
mod watch;

use std::process::ExitCode;

use crate::connect::Redis;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the readers and their lag, and Redis's memory
    Status(status::Args),
    /// List a cluster's entries in Redis, with their functions, sizes and TTLs
    Ls(ls::Args),
    /// Evict clusters, kinds or everything, and return once no process can serve them
    Evict(evict::Args),
    /// Print evictions as they happen, until stopped
    Watch,
    /// Count for a few seconds which clusters are loaded and evicted most
    Hot(hot::Args),
    /// Check Redis's version, ACL, eviction policy and latency; warnings alone exit 0
    Doctor,
    /// The last resort: scan every server, and delete the entries that match a pattern
    Purge(purge::Args),
    /// Evict for every change to the Postgres tables in a rules file, until stopped
    Cdc(cdc::Args),
    /// Deliver the evictions that crashes and outages left in the Postgres outbox, until stopped
    Relay(relay::Args),
}

impl Command {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        match self {
            Self::Status(args) => args.run(redis).await,
            Self::Ls(args) => args.run(redis).await,
            Self::Evict(args) => args.run(redis).await,
            Self::Watch => watch::run(redis).await,
            Self::Hot(args) => args.run(redis).await,
            Self::Doctor => doctor::run(redis).await,
            Self::Purge(args) => args.run(redis).await,
            Self::Cdc(args) => args.run(redis).await,
            Self::Relay(args) => args.run(redis).await,
        }
    }
}
