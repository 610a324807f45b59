//! Change data capture: evicts for every committed change to a table, whoever made it.
//!
//! A [`Follower`] reads Postgres's logical replication stream, and [`Rules`] say what each row evicts.
//!
//! The follower confirms a change to Postgres only once it and every change before it are evicted. So it
//! can be killed at any moment, and the slot keeps the changes while Redis or Postgres is away. A running
//! follower lets Postgres recycle its WAL even when its tables are idle.
//!
//! # Replica identities
//!
//! [`check()`] advises an identity that makes no write fail, in view of the table's columns and of other
//! programs' publications.
//!
//! - The default one holds the primary key. It is the only one that a new partition inherits, so the
//!   partitions of a table without a primary key are published one by one, each once it has an identity.
//! - `USING INDEX` holds a unique index of `NOT NULL` columns, such as `(id, group_id)`. It is advised on
//!   Postgres 18, unless a column may be `NULL` or too long for an index.
//! - `FULL` holds every column, and writes each old row to the WAL. It is refused for a table with a
//!   virtual generated column. On Postgres 18, stored generated columns are published.
//!
//! The guard is an event trigger with a function in the schema `cache_cdc`. When DDL drops a table's key
//! or identity index, or adds a virtual column under `FULL`, the guard takes the table out of the
//! publication in the same transaction, with a warning. The follower puts it back once it fits.
//!
//! # Encodings
//!
//! An id that is not valid UTF-8 evicts its whole kind. Once Postgres has failed to convert a row from
//! another encoding, so does every id that is not ASCII, until the follower restarts.

mod catalog;
mod check;
mod error;
mod evictions;
mod gaps;
mod identity;
mod kinds;
mod lag;
mod ledger;
mod login;
mod pattern;
mod pgoutput;
mod plan;
mod progress;
mod publication;
mod routes;
mod rules;
mod session;
mod slot;
mod target;
mod upkeep;
mod wire;

use std::convert::Infallible;
use std::time::Duration;
use std::{fmt, io};

use cache_runtime::admin::Admin;
use cache_runtime::extension::{CredentialsCallback, Heartbeat};
use cache_runtime::{Cache, Credentials};
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, Executor, PgConnection, Row};
use tokio::time::{Instant, sleep_until, timeout};

pub use check::{Report, check};
pub use error::Error;
use login::Login;
pub use rules::Rules;
use session::Session;
use slot::Slot;

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/cdc.md")]
struct Manual;

const RETRY: Duration = Duration::from_secs(1);
/// The pause doubles up to this while the login is refused.
const LONGEST_RETRY: Duration = Duration::from_secs(30);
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
    cache: Cache,
    options: PgConnectOptions,
    login: Login,
    rules: Rules,
    again_after: Duration,
    slot: Option<String>,
}

struct Job {
    cache: Cache,
    admin: Admin,
    options: PgConnectOptions,
    login: Login,
    rules: Rules,
    again_after: Duration,
    /// The rules have been accepted, and none is refused from now on.
    has_started: bool,
    /// Postgres has failed to convert a row to UTF-8, so it is no longer asked to.
    has_unconvertible_text: bool,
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
    ///
    /// The second eviction comes between one and two such delays later. That of a whole kind comes up
    /// to 5 s later still, and a restart does not forget it.
    pub fn again_after(mut self, delay: Duration) -> Self {
        self.again_after = delay.min(Duration::from_secs(3600));
        self
    }

    /// Takes the login from a callback, for tokens and passwords that rotate. It is asked when the
    /// follower connects, unless its last answer is [recent](Credentials::valid_for) and Postgres accepts it.
    ///
    /// ```no_run
    /// use cache_runtime::Credentials;
    ///
    /// # fn add(builder: cache_postgres::cdc::Builder) -> cache_postgres::cdc::Builder {
    /// builder.credentials(|| async { std::fs::read_to_string("/run/secrets/postgres").map(Credentials::new) })
    /// # }
    /// ```
    pub fn credentials<F, E>(mut self, callback: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: fmt::Display,
    {
        self.login.callback = Some(CredentialsCallback::new(callback));
        self
    }

    /// Checks the rules against the database and the services' kinds. It creates the publication
    /// and the slot if needed, which waits for open transactions to end.
    ///
    /// # Errors
    /// If a server is unreachable, or with all that is wrong with the rules that are new. A rule
    /// that has been followed before is not refused: what is wrong with it is logged.
    pub async fn connect(mut self) -> Result<Follower, Error> {
        let namespace = self.cache.namespace().ok_or(Error::NotShared)?;
        let mut sql = self.login.connect(&mut self.options).await?;
        let (options, slot) =
            locate(&mut sql, self.options, namespace, self.slot.as_deref()).await?;
        let mut job = Job {
            admin: self.cache.admin()?,
            cache: self.cache,
            options,
            login: self.login,
            rules: self.rules,
            again_after: self.again_after,
            has_started: false,
            has_unconvertible_text: false,
        };
        let session = Session::open(&job, &slot, sql).await?;
        job.has_started = true;
        Ok(Follower { job, slot, session })
    }
}

impl Follower {
    /// Starts to describe a follower. `database` must lead to the primary, and not to a pooler.
    /// The login is a password or a client certificate, and `sslmode` and its files work as in sqlx.
    pub fn builder(cache: &Cache, database: PgConnectOptions, rules: Rules) -> Builder {
        Builder {
            cache: cache.clone(),
            options: database,
            login: Login::default(),
            rules,
            again_after: Duration::ZERO,
            slot: None,
        }
    }

    /// The name of its slot and its publication.
    pub fn slot(&self) -> &str {
        self.slot.name()
    }

    /// Follows until it is dropped, which is safe at any moment. It outlasts outages, and logs each once.
    /// It shows in `cachectl` as the [`Worker`](cache_runtime::Worker) with the role `follower` and the name of its slot.
    pub async fn run(mut self) -> Infallible {
        let slot = self.slot.name();
        let heartbeat = Heartbeat::new(&self.job.cache, "follower", slot);
        let mut said = String::new();
        let mut opened = Ok(self.session.take());
        let mut pause = RETRY;
        loop {
            pause = match &opened {
                Err(error) if Error::is_about_login(error) => LONGEST_RETRY.min(pause * 2),
                _ => RETRY,
            };
            let retry = Instant::now() + pause;
            let result = match opened {
                Ok(Some(session)) => {
                    tracing::info!(slot, "following");
                    said.clear();
                    let Err(error) = session.follow(&self.job, &self.slot, &heartbeat).await;
                    self.job.has_unconvertible_text |= error.is_unconvertible_text();
                    Err(error)
                }
                Ok(None) => Ok("standing by, since another follower has the slot"),
                Err(error) => Err(error),
            };
            match result {
                Ok(_) => heartbeat.standing_by(),
                Err(_) => heartbeat.failing(),
            }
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
            opened = match self.job.login.connect(&mut self.job.options).await {
                Ok(sql) => Session::open(&self.job, &self.slot, sql).await,
                Err(error) => Err(error),
            };
        }
    }
}

async fn connect(options: &PgConnectOptions) -> Result<PgConnection, Error> {
    // Creating a slot can outlast a role's timeouts. And the lock of a follower whose machine has
    // vanished must go with it. A pooler would pass a `SET` of these on to the application.
    let options = options.clone().options([
        ("statement_timeout", "0"),
        ("lock_timeout", "0"),
        ("idle_session_timeout", "2min"),
        ("jit", "off"),
        ("client_min_messages", "warning"),
    ]);
    let pooled =
        || Error::unfit(["the URL leads to a pooler: connect to the primary itself".into()]);
    let mut sql = match in_time(PgConnection::connect_with(&options)).await {
        Err(error) if error.to_string().contains("unsupported startup parameter") => {
            return Err(pooled());
        }
        Err(error) if error.to_string().contains("without TLS support") => {
            return Err(io::Error::other(wire::NO_TLS).into());
        }
        connected => connected?,
    };
    let setting = in_time(sql.fetch_one("SHOW idle_session_timeout")).await?;
    match setting.try_get(0)? {
        "2min" => Ok(sql),
        _ => Err(pooled()),
    }
}

/// Names the slot, and the database, for which the replication connection has no default.
async fn locate(
    sql: &mut PgConnection,
    options: PgConnectOptions,
    namespace: &str,
    slot: Option<&str>,
) -> Result<(PgConnectOptions, Slot), Error> {
    let database = sqlx::query_scalar("SELECT current_database()::text").fetch_one(sql);
    let database: String = in_time(database).await?;
    let slot = match slot {
        Some(name) => Slot::named(name)?,
        None => Slot::default_for(namespace, &database),
    };
    Ok((options.database(&database), slot))
}

/// Names come from users and from the catalog, and must not steer a terminal or forge a log line.
fn printable(text: &str) -> String {
    let escape = |c: char| match c.is_control() {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(escape).collect()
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
