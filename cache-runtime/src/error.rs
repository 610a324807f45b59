//! The errors of setting up and evicting by hand, and the one that a call can be refused with.

use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, io};

/// Why a cache could not be set up, or an eviction could not be delivered.
///
/// No variant contains a password or a function's argument.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The Redis URL cannot be used.
    InvalidUrl(String),
    /// The namespace is empty or cannot be part of a key.
    InvalidNamespace(String),
    /// No cache has used this namespace in this Redis.
    UnknownNamespace {
        /// The namespace.
        namespace: String,
        /// The URL, without its login.
        redis: String,
    },
    /// A setting of the builder is out of range.
    InvalidSetting {
        /// The builder's method.
        name: &'static str,
        /// What it accepts.
        reason: &'static str,
    },
    /// Text could not be read as a [`Tag`](crate::Tag).
    InvalidTag {
        /// The text, cut if it is long.
        tag: String,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// Redis did not answer. An eviction that fails so is retried until it is through.
    Unreachable(Cause),
    /// Redis answered, but refuses something that the cache needs.
    Refused(Cause),
    /// A Bloom filter was not replaced.
    RebuildInterrupted(&'static str),
    /// The process already has a default cache.
    AlreadyInstalled,
    /// The cache shut down with evictions that it could not deliver.
    Undelivered(usize),
    /// A write-behind queue had no room in time.
    QueueFull,
    /// A write-behind queue has been shut down in this process.
    QueueClosed,
    /// A write cannot be stored in a write-behind queue.
    InvalidWrite(&'static str),
    /// A write-behind queue was not drained in time.
    Unflushed(u64),
    /// Redis lost a write-behind queue's data, and the process that could have restored it is gone. The
    /// count is an estimate, from the unflushed writes that the process was last known to have.
    WritesLost(u64),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidUrl(reason) => write!(f, "invalid Redis URL: {reason}"),
            Self::InvalidNamespace(namespace) => write!(
                f,
                "invalid namespace {namespace:?}: expected 1 to 64 ASCII letters, digits, `-`, `_` or `.`"
            ),
            Self::UnknownNamespace { namespace, redis } => {
                write!(f, "the namespace `{namespace}` does not exist at {redis}")
            }
            Self::InvalidSetting { name, reason } => write!(f, "invalid `{name}`: {reason}"),
            Self::InvalidTag { tag, reason } => write!(f, "invalid target {tag:?}: {reason}"),
            Self::Unreachable(cause) => write!(f, "Redis is unreachable: {cause}"),
            Self::Refused(cause) => write!(f, "Redis refuses what the cache needs: {cause}"),
            Self::RebuildInterrupted(reason) => {
                write!(f, "the Bloom filter was not rebuilt: {reason}")
            }
            Self::AlreadyInstalled => write!(
                f,
                "the default cache is already chosen: call `install` once, before any cached or evicting call"
            ),
            Self::Undelivered(count) => write!(
                f,
                "{count} eviction(s) were not delivered to Redis; their entries stay until their TTL"
            ),
            Self::QueueFull => write!(f, "the write was not queued: the queue is full"),
            Self::QueueClosed => {
                write!(f, "the write was not queued: the queue has been shut down")
            }
            Self::InvalidWrite(reason) => write!(f, "the write was not queued: {reason}"),
            Self::Unflushed(count) => write!(f, "{count} queued write(s) have not been flushed"),
            Self::WritesLost(count) => write!(
                f,
                "{count} queued write(s) may be lost: Redis lost data after the process that pushed them ended"
            ),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            // Not the cause itself, so that a report of the whole chain has its text only once.
            Self::Unreachable(cause) | Self::Refused(cause) => Some(&*cause.source),
            _ => None,
        }
    }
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
#[derive(Clone, Debug, PartialEq, Eq)]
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

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reason)
    }
}

impl std::error::Error for Unavailable {}

impl From<Unavailable> for std::io::Error {
    fn from(unavailable: Unavailable) -> Self {
        Self::new(std::io::ErrorKind::ResourceBusy, unavailable)
    }
}
