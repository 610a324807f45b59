//! Why a change in Postgres could not be turned into an eviction.

/// Why a change in Postgres could not be turned into an eviction.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Postgres is unreachable, or refused a statement.
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    /// The cache could not deliver an eviction.
    #[error(transparent)]
    Cache(#[from] cache_runtime::Error),
}
