//! `cachectl relay`

use std::process::ExitCode;

use cache_postgres::Outbox;

use crate::connect::{Marks, Postgres, Redis};
use crate::exit::interrupted;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    postgres: Postgres,
    #[command(flatten)]
    marks: Marks,
}

impl Args {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        let cache = redis.connect(&self.marks).await?;
        let relay = Outbox::new(self.postgres.connect().await?).relay(&cache)?;
        // `run` outlasts every error, so a missing table or right has to show before it.
        relay.deliver().await?;
        tokio::select! {
            never = relay.run() => match never {},
            result = interrupted() => result?,
        }
        cache.shutdown().await?;
        Ok(ExitCode::SUCCESS)
    }
}
