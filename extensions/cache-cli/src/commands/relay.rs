//! `cachectl relay`

use cache_postgres::Outbox;

use crate::connect::{Marks, Postgres, Redis};
use crate::monitor::Monitor;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    postgres: Postgres,
    #[command(flatten)]
    marks: Marks,
    #[command(flatten)]
    monitor: Monitor,
}

impl Args {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<()> {
        let cache = redis.connect(&self.marks).await?;
        let relay = Outbox::new(self.postgres.connect().await?).relay(&cache)?;
        let deliver = async {
            // `run` outlasts every error, so a missing table or right has to show before it.
            relay.deliver().await?;
            Ok(relay.run().await)
        };
        self.monitor.run(&cache, deliver).await?;
        Ok(cache.shutdown().await?)
    }
}
