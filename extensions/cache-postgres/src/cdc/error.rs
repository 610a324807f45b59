//! Why a follower cannot start or go on.

use std::io;

use super::printable;
use super::wire::Unconvertible;

/// Why a [`Follower`](super::Follower) cannot start. No variant contains a password or a row.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The rules cannot be read.
    #[error("invalid rules: {0}")]
    Rules(String),
    /// The rules do not fit the database, or the services' kinds. Each problem is named with its fix.
    #[error("the rules cannot be followed:\n- {}", .0.join("\n- "))]
    Unfit(Vec<String>),
    /// Postgres would wait for the follower to confirm a commit, and the follower for the commit.
    #[error(
        "`synchronous_standby_names` would make commits wait for this follower: name the real standbys there, and not `*`"
    )]
    Synchronous,
    /// Postgres is unreachable, or refused a statement.
    #[error("Postgres: {0}")]
    Database(#[from] sqlx::Error),
    /// The replication connection failed.
    #[error("replication: {0}")]
    Replication(#[from] io::Error),
    /// The callback of [`Builder::credentials`](super::Builder::credentials) failed.
    #[error("{0}")]
    Credentials(String),
    /// The cache could not deliver an eviction.
    #[error(transparent)]
    Cache(#[from] cache_runtime::Error),
    /// The cache has no Redis.
    #[error("a follower needs a cache that is shared through Redis")]
    NotShared,
    /// The slot's name cannot be used.
    #[error("invalid slot name {0:?}: expected 1 to 63 lower-case letters, digits or `_`")]
    InvalidSlot(String),
}

impl Error {
    pub(super) fn unfit(problems: impl IntoIterator<Item = String>) -> Self {
        Self::Unfit(
            problems
                .into_iter()
                .map(|problem| printable(&problem))
                .collect(),
        )
    }

    /// Whether there is no login that Postgres accepts. Its codes for that are of class 28.
    pub(super) fn is_about_login(&self) -> bool {
        match self {
            Self::Database(sqlx::Error::Database(error)) => {
                error.code().is_some_and(|code| code.starts_with("28"))
            }
            Self::Replication(error) => error.kind() == io::ErrorKind::PermissionDenied,
            Self::Credentials(_) => true,
            _ => false,
        }
    }

    pub(super) fn is_unconvertible_text(&self) -> bool {
        let is_it = |error: &io::Error| {
            error
                .get_ref()
                .is_some_and(|cause| cause.is::<Unconvertible>())
        };
        matches!(self, Self::Replication(error) if is_it(error))
    }
}
