//! The commands, one a file.

mod cdc;
mod doctor;
mod evict;
mod filter;
mod functions;
mod hot;
mod ls;
mod purge;
mod queue;
mod readers;
mod relay;
mod status;
mod watch;
mod why;

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::connect::Redis;
use crate::output::Format;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check Redis, the relays, the followers and the queues, and say how to fix each problem
    Doctor,
    /// Show the readers, relays, followers and queues, and Redis's memory and persistence
    Status,
    /// Why is this stale? Show a cluster's last eviction, its entries, and what may delay the next
    Why(why::Args),
    /// Which pod makes writes slow? Show each host's readers, and the waiting that they cause
    Readers(readers::Args),
    /// What is each function's hit rate, and are its values shared?
    Functions(functions::Args),
    /// Is a write-behind queue stuck? List the queues, and deal with batches that are set aside
    #[command(subcommand)]
    Queue(queue::Command),
    /// List the Bloom filters, or reset one
    #[command(subcommand)]
    Filter(filter::Command),
    /// List a cluster's entries in Redis, with their functions, sizes and TTLs
    Ls(ls::Args),
    /// Print evictions as they happen, until stopped
    Watch,
    /// Count for a few seconds which clusters are loaded and evicted most
    Hot(hot::Args),
    /// Evict clusters, kinds, a function's entries or everything, in every process
    Evict(evict::Args),
    /// The last resort: scan every server, and delete the entries that match a pattern
    Purge(purge::Args),
    /// Evict for every change to the Postgres tables in a rules file, until stopped
    Cdc(cdc::Args),
    /// Deliver the evictions that crashes and outages left in the Postgres outbox, until stopped
    Relay(relay::Args),
    /// Print a shell's completion script, as in `source <(cachectl completions bash)`
    Completions { shell: Shell },
}

impl Command {
    pub async fn run(self, redis: &Redis, format: Format) -> anyhow::Result<ExitCode> {
        match self {
            Self::Doctor => return doctor::run(redis, format).await,
            Self::Status => status::run(redis, format).await,
            Self::Why(args) => args.run(redis, format).await,
            Self::Readers(args) => args.run(redis, format).await,
            Self::Functions(args) => args.run(redis, format).await,
            Self::Queue(command) => command.run(redis, format).await,
            Self::Filter(command) => command.run(redis, format).await,
            Self::Ls(args) => args.run(redis, format).await,
            Self::Watch => watch::run(redis, format).await,
            Self::Hot(args) => args.run(redis, format).await,
            Self::Evict(args) => args.run(redis, format).await,
            Self::Purge(args) => args.run(redis, format).await,
            Self::Cdc(args) => args.run(redis, format).await,
            Self::Relay(args) => args.run(redis).await,
            Self::Completions { shell } => completions(shell),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn completions(shell: Shell) -> anyhow::Result<()> {
    // The generator panics if it cannot write, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cachectl", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
