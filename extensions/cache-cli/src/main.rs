//! `cachectl`: operates one namespace of a cache that is shared through Redis.

mod commands;
mod connect;
mod exit;
mod output;
mod target;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Operate a cache that is shared through Redis.
#[derive(Parser)]
#[command(name = "cachectl", version, after_help = exit::CODES)]
struct Cli {
    #[command(flatten)]
    redis: connect::Redis,
    #[command(subcommand)]
    command: commands::Command,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::report(&error.into()),
    };
    // sqlx quotes the URL parameters and `.pgpass` lines that it cannot read, passwords included.
    let filter = Targets::new()
        .with_default(LevelFilter::INFO)
        .with_target("sqlx_postgres::options", LevelFilter::OFF);
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .finish()
        .with(filter)
        .init();
    let result = cli.command.run(&cli.redis).await;
    result.unwrap_or_else(|error| exit::report(&error))
}
