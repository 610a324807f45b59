//! Why a request fails.

use axum::extract::rejection::PathRejection;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("expected the header `x-user`, with a user's id")]
    Anonymous,
    #[error("your role in this group does not allow that")]
    Forbidden,
    #[error("not found")]
    NotFound,
    #[error("{0}")]
    Invalid(&'static str),
    #[error(transparent)]
    Path(#[from] PathRejection),
    /// A strict cluster could not be held, so the write did not run.
    #[error(transparent)]
    Unavailable(#[from] cache_runtime::Unavailable),
    #[error(transparent)]
    Queue(#[from] cache_runtime::Error),
    #[error(transparent)]
    Database(sqlx::Error),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::RowNotFound => Self::NotFound,
            other => Self::Database(other),
        }
    }
}
