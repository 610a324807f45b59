//! The errors of setting up and evicting by hand, and the one that a call can be refused with.

use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, io};

/// Why a cache could not be set up, or an eviction could not be delivered.
///
/// No variant contains a password or a function's argument.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The Redis URL cannot be used.
    #[error("invalid Redis URL: {0}")]
    InvalidUrl(String),
    /// The namespace is empty or cannot be part of a key.
    #[error("invalid namespace {0:?}: expected 1 to 64 ASCII letters, digits, `-`, `_` or `.`")]
    InvalidNamespace(String),
    /// No cache has used this namespace in this Redis.
    #[error("the namespace `{namespace}` does not exist at {redis}")]
    UnknownNamespace {
        /// The namespace.
        namespace: String,
        /// The URL, without its login.
        redis: String,
    },
    /// A setting of the builder is out of range.
    #[error("invalid `{name}`: {reason}")]
    InvalidSetting {
        /// The builder's method.
        name: &'static str,
        /// What it accepts.
        reason: &'static str,
    },
    /// Text could not be read as a [`Tag`](crate::Tag).
    #[error("invalid target {tag:?}: {reason}")]
    InvalidTag {
        /// The text, cut if it is long.
        tag: String,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// Redis did not answer. An eviction that fails so is retried until it is through.
    #[error("Redis is unreachable: {0}")]
    Unreachable(#[source] Cause),
    /// Redis answered, but refuses something that the cache needs.
    #[error("Redis refuses what the cache needs: {0}")]
    Refused(#[source] Cause),
    /// A Bloom filter was not replaced.
    #[error("the Bloom filter was not rebuilt: {0}")]
    RebuildInterrupted(&'static str),
    /// The process already has a default cache.
    #[error(
        "the default cache is already chosen: call `install` once, before any cached or evicting call"
    )]
    AlreadyInstalled,
    /// The cache shut down with evictions that it could not deliver.
    #[error("{0} eviction(s) were not delivered to Redis; their entries stay until their TTL")]
    Undelivered(usize),
    /// A write-behind queue had no room in time.
    #[error("the write was not queued: the queue is full")]
    QueueFull,
    /// A write-behind queue has been shut down in this process.
    #[error("the write was not queued: the queue has been shut down")]
    QueueClosed,
    /// A write cannot be stored in a write-behind queue.
    #[error("the write was not queued: {0}")]
    InvalidWrite(&'static str),
    /// A write-behind queue was not drained in time.
    #[error("{0} queued write(s) have not been flushed")]
    Unflushed(u64),
    /// Redis lost a write-behind queue's data, and the process that could have restored it is gone. The
    /// count is an estimate, from the unflushed writes that the process was last known to have.
    #[error(
        "{0} queued write(s) may be lost: Redis lost data after the process that pushed them ended"
    )]
    WritesLost(u64),
}

/// Why Redis could not be used, in words that hold no password.
///
/// The [`source`](std::error::Error::source) of an error with such a cause is an [`io::Error`], whose
/// kind tells a timeout from a refused connection or a refused command.
#[derive(Clone, Debug)]
pub struct Cause {
    text: String,
    source: Arc<io::Error>,
}

impl Cause {
    pub(crate) fn new(text: String, kind: io::ErrorKind) -> Self {
        let source = Arc::new(kind.into());
        Self { text, source }
    }

    /// Whether the text has these words in it.
    pub fn contains(&self, words: &str) -> bool {
        self.text.contains(words)
    }
}

impl<T: Into<String>> From<T> for Cause {
    fn from(text: T) -> Self {
        Self::new(text.into(), io::ErrorKind::Other)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

// This makes the `io::Error` the source, so that a report of the whole chain has the text only once.
impl Deref for Cause {
    type Target = io::Error;

    fn deref(&self) -> &io::Error {
        &self.source
    }
}

/// A call was refused without running its body.
///
/// Only two things refuse a call: `overload = fail`, and a strict cluster that cannot be held. The
/// function's error type must then implement `From<Unavailable>`, as `anyhow::Error` does.
///
/// ```
/// use cache_runtime::{Unavailable, cacheable};
///
/// #[cacheable(cluster = none, ttl = "1m", wait = "200ms", overload = fail)]
/// async fn report(year: u16) -> Result<String, Unavailable> {
///     Ok(format!("the year {year}"))
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Unavailable {
    reason: &'static str,
}

impl Unavailable {
    pub(crate) fn overloaded() -> Self {
        Self {
            reason: "the value is still being loaded, and this call may wait no longer",
        }
    }

    pub(crate) fn not_held() -> Self {
        Self {
            reason: "the write did not run, because its strict cluster could not be held in Redis",
        }
    }
}

impl From<Unavailable> for std::io::Error {
    fn from(unavailable: Unavailable) -> Self {
        Self::new(std::io::ErrorKind::ResourceBusy, unavailable)
    }
}
