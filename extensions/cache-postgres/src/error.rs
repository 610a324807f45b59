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
    /// The outbox's table does not exist.
    #[error(
        "the table `cache_outbox` is not on the search path: create it with `Outbox::migrate` or `Outbox::MIGRATION`"
    )]
    NoOutbox,
    /// A relay was asked for a cache that has no Redis.
    #[error("a relay needs a cache that is shared through Redis")]
    NotShared,
}
