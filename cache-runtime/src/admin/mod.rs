//! Operating a namespace in Redis: what `cachectl` does, for programs.
//!
//! ```no_run
//! # async fn operate() -> Result<(), cache_runtime::Error> {
//! use cache_runtime::Cache;
//!
//! let admin = Cache::builder().namespace("shop").redis("redis://127.0.0.1").admin()?;
//! for entry in admin.entries(&"project:42".parse()?, 100).await? {
//!     println!("{}: {} bytes", entry.function, entry.bytes);
//! }
//! let purged = admin.purge("project:*").run().await?;
//! println!("{} entries deleted", purged.entries);
//! # Ok(()) }
//! ```

mod census;
mod entries;
#[cfg(feature = "bloom")]
mod filters;
mod functions;
mod history;
mod hosts;
mod hot;
mod kinds;
mod purge;
#[cfg(feature = "write-behind")]
mod queues;
mod redis;
mod spelling;
mod status;
mod watch;
mod workers;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/cachectl.md")]
mod manual {}

use std::fmt;
use std::sync::Arc;

pub use census::Survey;
pub use entries::Entry;
pub use functions::{Calls, Function};
pub use history::{Eviction, History};
pub use hosts::{Host, Waiting};
pub use hot::Hot;
pub use kinds::{Kinds, Misfit};
pub use purge::{Purge, Purged};
#[cfg(feature = "write-behind")]
pub use queues::QueueStatus;
pub use spelling::closest;
pub use status::{Forbidden, Reader, Server, Status};
pub use watch::{Event, Watch};
pub use workers::WorkerStatus;

use self::redis::Inspector;
use crate::evict::transaction::evict_committed;
use crate::observe::Observer;
use crate::redis::has_set;
use crate::{Builder, Cache, Error, Tag, Target, Targets};

/// Looks into a namespace, and evicts from it.
///
/// It never creates a namespace, and takes no lease, so no write waits for it.
///
/// # Errors
/// Its methods fail if Redis is unreachable or refuses a command, and those that are about the
/// namespace with [`Error::UnknownNamespace`] if no cache has used it.
#[derive(Clone)]
pub struct Admin {
    redis: Inspector,
    evictor: Evictor,
}

#[derive(Clone)]
enum Evictor {
    Running(Cache),
    /// A cache creates its namespace, so none is built until there is something to evict.
    OnDemand(Box<Builder>),
}

impl Builder {
    /// An [`Admin`] of this namespace, without a cache. It connects when it is first used.
    ///
    /// # Errors
    /// If a setting is invalid, or Redis or the namespace is not given.
    pub fn admin(self) -> Result<Admin, Error> {
        self.check_ranges()?;
        let endpoint = self.endpoint()?.ok_or(NOT_SHARED)?;
        let observer = Arc::new(Observer::new(&self.settings.namespace));
        Ok(Admin {
            redis: Inspector::new(endpoint, &self.settings, observer),
            // How many marks to keep is the services' choice, which this must not undercut.
            evictor: Evictor::OnDemand(self.local_capacity(0).max_marks(100_000_000).into()),
        })
    }
}

impl Cache {
    /// An [`Admin`] of this cache's namespace. Its scans and evictions count in this cache's metrics.
    ///
    /// ```
    /// assert!(cache_runtime::Cache::memory().admin().is_err());
    /// ```
    ///
    /// # Errors
    /// If the cache is not on Redis.
    pub fn admin(&self) -> Result<Admin, Error> {
        let core = &self.0;
        let endpoint = core
            .redis
            .as_ref()
            .ok_or(NOT_SHARED)?
            .store
            .link
            .endpoint
            .clone();
        Ok(Admin {
            redis: Inspector::new(endpoint, &core.settings, core.observer.clone()),
            evictor: Evictor::Running(self.clone()),
        })
    }
}

const NOT_SHARED: Error = Error::InvalidSetting {
    name: "redis",
    reason: "only a cache on Redis has an admin",
};

impl Admin {
    /// The name of its namespace.
    pub fn namespace(&self) -> &str {
        &self.redis.keys().namespace
    }

    /// Fails with [`Error::UnknownNamespace`] unless a cache has used the namespace.
    pub async fn ensure_exists(&self) -> Result<(), Error> {
        self.redis.overview().await.map(drop)
    }

    /// As [`Cache::evict`], with the same promise.
    ///
    /// Returns, in order, the clusters that had no entry in Redis, which may mean that they are
    /// misspelled. They are evicted too.
    pub async fn evict(&self, targets: impl Target) -> Result<Vec<Tag>, Error> {
        let targets = Targets::of(&targets);
        self.redis.overview().await?;
        let mut empty = Vec::new();
        let clusters: Vec<_> = targets.iter().filter(|tag| has_set(tag.as_str())).collect();
        for batch in clusters.chunks(256) {
            let mut questions = Vec::new();
            for tag in batch {
                questions.push(self.redis.has_members(tag.as_str()));
            }
            let answers = futures_util::future::join_all(questions).await;
            // A node that is down must not stop the eviction, which does not need it.
            if answers.iter().any(Result::is_err) {
                break;
            }
            for (&tag, answer) in batch.iter().zip(answers) {
                empty.extend(matches!(answer, Ok(false)).then(|| tag.clone()));
            }
        }
        match &self.evictor {
            Evictor::Running(cache) => evict_committed(cache, targets).await?,
            Evictor::OnDemand(builder) => {
                // `connect` would insist on every node of a cluster.
                let cache = builder.clone().connect_lazy()?;
                evict_committed(&cache, targets).await?;
                // This waits for the clusters' entries to be deleted.
                cache.shutdown().await?;
            }
        }
        Ok(empty)
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin")
            .field("namespace", &self.namespace())
            .finish_non_exhaustive()
    }
}

/// The text with its control characters escaped, so that it cannot steer a terminal or forge a line.
fn printable(text: &str) -> String {
    let escape = |c: char| match c {
        '\'' | '"' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}

/// Anything can write to Redis, so what comes from there is escaped if it is not already.
fn tag_of(text: &str) -> Tag {
    text.parse()
        .unwrap_or_else(|_| Tag::cluster(text, None::<u8>))
}
