//! Change data capture: evicts for every committed change to a table, whoever made it.
//!
//! A [`Follower`] reads Postgres's logical replication stream, and [`Rules`] say what each row evicts.

mod error;
mod evictions;
mod ledger;
mod pattern;
mod pgoutput;
mod plan;
mod rules;
mod session;
mod slot;
mod wire;

use std::convert::Infallible;
use std::time::Duration;
use std::{fmt, io};

use cache_runtime::Cache;
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, Executor, PgConnection};
use tokio::time::{Instant, sleep_until, timeout};

pub use error::Error;
pub use rules::Rules;
use session::Session;
use slot::Slot;

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/cdc.md")]
struct Manual;

const RETRY: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

/// Turns the changes to a database's tables into evictions.
///
/// Any number can run with the same rules: one follows, and the others stand by.
///
/// ```no_run
/// use cache_postgres::cdc::{Follower, Rules};
///
/// # async fn start(cache: cache_runtime::Cache) -> anyhow::Result<()> {
/// let database = "postgres://cache@127.0.0.1/shop".parse()?;
/// let follower = Follower::builder(&cache, database, Rules::read("rules.toml")?).connect().await?;
/// tokio::spawn(follower.run());
/// # Ok(()) }
/// ```
pub struct Follower {
    job: Job,
    slot: Slot,
    session: Option<Session>,
}

/// The settings of a [`Follower`].
#[must_use]
pub struct Builder {
    job: Job,
    slot: Option<String>,
}

struct Job {
    cache: Cache,
    options: PgConnectOptions,
    rules: Rules,
    again_after: Duration,
    /// The rules have fitted the tables once.
    has_started: bool,
}

impl Builder {
    /// Names the slot and the publication. The default is made from the namespace and the database,
    /// so two Redis servers that share both need a name each.
    pub fn slot(mut self, name: impl Into<String>) -> Self {
        self.slot = Some(name.into());
        self
    }

    /// Evicts everything a second time, at least this much later, and at most an hour. Set it above
    /// the lag of any replica that cached functions read.
    pub fn again_after(mut self, delay: Duration) -> Self {
        self.job.again_after = delay.min(Duration::from_secs(3600));
        self
    }

    /// Checks the rules against the database, and creates the publication and the slot if needed,
    /// which waits for open transactions to end.
    ///
    /// # Errors
    /// If a server is unreachable, or with everything that keeps the database from serving the rules.
    pub async fn connect(self) -> Result<Follower, Error> {
        let mut job = self.job;
        let namespace = job.cache.namespace().ok_or(Error::NotShared)?;
        let mut sql = job.connect().await?;
        // The replication connection has no default of its own.
        let database = sqlx::query_scalar("SELECT current_database()::text").fetch_one(&mut sql);
        let database: String = in_time(database).await?;
        let slot = match self.slot {
            Some(name) => Slot::named(&name)?,
            None => Slot::default_for(namespace, &database),
        };
        job.options = job.options.database(&database);
        let session = Session::open(&mut job, &slot, sql).await?;
        Ok(Follower { job, slot, session })
    }
}

impl Follower {
    /// Starts to describe a follower. `database` must lead to the primary, and not to a pooler.
    pub fn builder(cache: &Cache, database: PgConnectOptions, rules: Rules) -> Builder {
        let job = Job {
            cache: cache.clone(),
            options: database,
            rules,
            again_after: Duration::ZERO,
            has_started: false,
        };
        Builder { job, slot: None }
    }

    /// The name of its slot and its publication.
    pub fn slot(&self) -> &str {
        self.slot.name()
    }

    /// Follows until it is dropped, which is safe at any moment. It outlasts outages, and logs each once.
    pub async fn run(mut self) -> Infallible {
        let slot = self.slot.name();
        let mut said = String::new();
        let mut opened = Ok(self.session.take());
        loop {
            let retry = Instant::now() + RETRY;
            let result = match opened {
                Ok(Some(session)) => {
                    tracing::info!(slot, "following");
                    said.clear();
                    let result = session.follow(&self.job, &self.slot).await;
                    result.map(|()| "the tables have changed")
                }
                Ok(None) => Ok("standing by, since another follower has the slot"),
                Err(error) => Err(error),
            };
            let news = result
                .as_ref()
                .map_or_else(ToString::to_string, ToString::to_string);
            match result {
                _ if news == said => {}
                Ok(news) => tracing::info!(slot, "{news}"),
                Err(error) => tracing::warn!(slot, %error, "cannot follow, and keeps trying"),
            }
            said = news;
            sleep_until(retry).await;
            opened = match self.job.connect().await {
                Ok(sql) => Session::open(&mut self.job, &self.slot, sql).await,
                Err(error) => Err(error),
            };
        }
    }
}

impl Job {
    async fn connect(&self) -> Result<PgConnection, Error> {
        let mut sql = in_time(PgConnection::connect_with(&self.options)).await?;
        // Creating a slot can outlast a role's timeouts. And the lock of a follower whose machine
        // has vanished must go with it.
        let settings =
            "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = '2min'";
        in_time(sql.execute(settings)).await?;
        Ok(sql)
    }
}

// The options hold a password.
impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Follower")
            .field("slot", &self.slot())
            .finish_non_exhaustive()
    }
}

/// A connection that hangs without closing must not stop the follower for good.
async fn in_time<T, E: Into<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, Error> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, "Postgres did not answer in 30 s");
    timeout(PATIENCE, work)
        .await
        .map_err(late)?
        .map_err(Into::into)
}
