//! `cachectl`: operates one namespace of a cache that is shared through Redis.

mod commands;
mod connect;
mod exit;
mod monitor;
mod output;
mod queues;
mod survey;
mod target;
mod workers;

use std::process::ExitCode;

use cache_runtime::Error;
use clap::Parser;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Operate a cache that is shared through Redis.
#[derive(Parser)]
#[command(name = "cachectl", version, after_help = exit::CODES)]
struct Cli {
    #[command(flatten)]
    format: output::Format,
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
    start_log(cli.format);
    let error = match cli.command.run(&cli.redis, cli.format).await {
        Ok(code) => return code,
        Err(error) => error,
    };
    let code = exit::report(&error);
    if let Some(Error::UnknownNamespace { .. }) = error.downcast_ref() {
        output::note(format!("fix: {}", cli.redis.namespace_fix().await));
    }
    code
}

fn start_log(format: output::Format) {
    let filter = Targets::new()
        .with_default(LevelFilter::INFO)
        // sqlx quotes the URL parameters and `.pgpass` lines that it cannot read, passwords included.
        .with_target("sqlx_postgres::options", LevelFilter::OFF)
        // Opening a queue logs advice that is meant for the services which push to it.
        .with_target("cache_runtime::write_behind", LevelFilter::ERROR);
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_target(false);
    match format.json {
        true => log.json().flatten_event(true).finish().with(filter).init(),
        false => log.finish().with(filter).init(),
    }
}
