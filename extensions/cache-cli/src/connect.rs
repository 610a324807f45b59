//! The servers that commands talk to. Nothing here is `Debug`, because a URL can hold a password.

use std::time::Duration;

use anyhow::{Context, Result};
use cache_runtime::admin::Admin;
use cache_runtime::{Builder, Cache};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, PgPool};

use crate::exit::{suggest, usage};

/// No request waits behind a command, so it can be more patient than a service.
const TIMEOUT: Duration = Duration::from_secs(5);

// clap cannot require a global option, so the accessors do.
#[derive(clap::Args)]
pub struct Redis {
    /// The Redis URL, as the services have it
    #[arg(long, global = true, env = "REDIS_URL", hide_env_values = true)]
    #[arg(help_heading = "Redis")]
    url: Option<String>,
    /// The namespace, as the services have it
    #[arg(long, global = true, env = "CACHE_NAMESPACE", hide_env_values = true)]
    #[arg(help_heading = "Redis")]
    namespace: Option<String>,
}

impl Redis {
    pub fn url(&self) -> Result<&str> {
        given(&self.url).ok_or_else(|| usage("pass --url, or set REDIS_URL"))
    }

    pub fn namespace(&self) -> Result<&str> {
        given(&self.namespace).ok_or_else(|| usage("pass --namespace, or set CACHE_NAMESPACE"))
    }

    /// What to do about a namespace that does not exist.
    pub async fn namespace_fix(&self) -> String {
        let hint = async {
            let known = self.admin().ok()?.namespaces().await.ok()?;
            let known = Vec::from_iter(known.iter().map(String::as_str));
            suggest(self.namespace().ok()?, &known)
        };
        let rest = "the URL's database, or first start a service that uses it";
        match hint.await {
            Some(hint) if hint.ends_with('?') => format!("{hint} If not, check {rest}"),
            Some(hint) => format!("check its spelling ({hint}) and {rest}"),
            None => format!("check its spelling and {rest}"),
        }
    }

    /// Fails if the namespace does not exist, since a cache would create a mistyped one.
    pub async fn connect(&self, marks: &Marks) -> Result<Cache> {
        self.admin()?.ensure_exists().await?;
        let mut builder = self.builder()?;
        if let Some(count) = marks.max_marks {
            builder = builder.max_marks(count);
        }
        Ok(builder.connect().await?)
    }

    pub fn admin(&self) -> Result<Admin> {
        Ok(self.builder()?.admin()?)
    }

    fn builder(&self) -> Result<Builder> {
        Ok(Cache::builder()
            .redis(self.url()?)
            .namespace(self.namespace()?)
            .local_capacity(0)
            .timeout(TIMEOUT))
    }
}

/// Whoever evicts also trims the marks, so the lowest limit in a namespace is the one that holds.
#[derive(clap::Args)]
pub struct Marks {
    /// The services' `max_marks`, if they set it [default: 250000]
    #[arg(long, value_name = "COUNT", help_heading = "Redis")]
    max_marks: Option<usize>,
}

fn given(option: &Option<String>) -> Option<&str> {
    option.as_deref().map(str::trim).filter(|s| !s.is_empty())
}

#[derive(clap::Args)]
pub struct Postgres {
    /// The Postgres URL
    #[arg(long, env = "DATABASE_URL", hide_env_values = true)]
    database: String,
}

impl Postgres {
    pub fn options(&self) -> Result<PgConnectOptions> {
        let options = self.database.trim().parse();
        options.map_err(|error| usage(format!("invalid Postgres URL: {error}")))
    }

    pub async fn connect(&self) -> Result<PgPool> {
        let options = self.options()?;
        // A pool would retry, and then report its timeout in place of the cause.
        let first = tokio::time::timeout(TIMEOUT, PgConnection::connect_with(&options)).await;
        let first = first.context("Postgres does not answer")?;
        first.context("cannot connect to Postgres")?.close().await?;
        Ok(PgPoolOptions::new()
            .max_connections(2)
            .connect_lazy_with(options))
    }
}
