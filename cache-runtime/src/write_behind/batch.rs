//! Batches, as the flush function and an operator see them, and the flush function's error.

use std::fmt::Display;
use std::time::Duration;

/// Writes for a flush function. It may get a batch again, in any process, with the same fields.
///
/// ```
/// use cache_runtime::write_behind::Batch;
///
/// async fn save(batch: Batch<u64, i64>) -> std::io::Result<()> {
///     for (page, views) in &batch.writes {
///         println!("batch {} adds {views} to page {page}", batch.id);
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch<K, V> {
    /// 32 hexadecimal digits that no other batch has. Store it with the writes, and skip a batch
    /// whose id is stored: then no write is applied twice.
    pub id: String,
    /// Greater for writes that were pushed later. It is below 2⁵³, and has gaps. Where the last write should win,
    /// store it in the row, and leave a row alone that has a greater one.
    pub sequence: u64,
    /// One merged value for each key, in the order of the keys.
    pub writes: Vec<(K, V)>,
}

/// A batch that waits for an operator. See [`Queue::set_aside`](super::Queue::set_aside).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetAside {
    /// Its [id](Batch::id).
    pub id: String,
    /// How many pushes it holds.
    pub writes: u64,
    /// The time since the first of them.
    pub age: Duration,
    /// Whether it waits for a build that reads its writes whole.
    pub is_undecodable: bool,
    /// Whether it waits for a silent process to give back writes that Redis lost. If it waits for
    /// neither, its flush was rejected, or used up its [attempts](super::Builder::attempts).
    pub is_incomplete: bool,
}

/// Why a flush failed. Any error that implements `Display` converts into [`Failed`](Self::Failed), so
/// `?` works, and a flush function that never rejects can keep its own error type.
///
/// ```
/// use cache_runtime::write_behind::{Batch, FlushError};
///
/// async fn save(batch: Batch<u64, i64>) -> Result<(), FlushError> {
///     if batch.writes.iter().any(|(_, views)| *views < 0) {
///         return Err(FlushError::Rejected("a count is negative".into()));
///     }
///     std::fs::write(&batch.id, format!("{:?}", batch.writes))?;
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlushError {
    /// The store refuses something in the batch, and **has committed nothing under its id**. The batch
    /// is split into smaller ones with new ids, until each bad write is set aside alone.
    Rejected(String),
    /// Anything else, which may have followed a commit. The batch comes again with the same id and writes.
    Failed(String),
}

impl FlushError {
    /// Returns [`Rejected`](Self::Rejected) if the SQLSTATE says that a constraint was violated (class
    /// 23) or that a value does not fit its column (class 22), and otherwise [`Failed`](Self::Failed).
    ///
    /// With sqlx, the code is `error.as_database_error().and_then(|error| error.code())`.
    ///
    /// ```
    /// use cache_runtime::write_behind::FlushError;
    ///
    /// let error = FlushError::from_sqlstate(Some("23503"), "no such page");
    /// assert_eq!(error, FlushError::Rejected("no such page".into()));
    /// let error = FlushError::from_sqlstate(Some("57P01"), "shutting down");
    /// assert_eq!(error, FlushError::Failed("shutting down".into()));
    /// ```
    pub fn from_sqlstate(code: Option<impl AsRef<str>>, error: impl Display) -> Self {
        match code.as_ref().map(|code| code.as_ref().as_bytes()) {
            Some([b'2', b'2' | b'3', _, _, _]) => Self::Rejected(format!("{error:#}")),
            _ => error.into(),
        }
    }
}

impl<E: Display> From<E> for FlushError {
    fn from(error: E) -> Self {
        Self::Failed(format!("{error:#}"))
    }
}
