//! A transaction whose evictions follow its outcome.

use std::ops::DerefMut;

use cache_runtime::transaction::{Outcome, Scope};
use sqlx::{Acquire, Connection, PgConnection, PgTransaction, Postgres};

use crate::Outbox;
use crate::outbox::Rows;

/// Runs `body` in a transaction. It commits on `Ok` and rolls back on `Err`, and then makes the
/// evictions of the `#[evicts]` calls inside.
///
/// ```no_run
/// use cache_postgres::transaction;
/// use cache_runtime::{Cluster, evicts};
/// use sqlx::{PgConnection, PgPool};
///
/// #[derive(Cluster)]
/// struct Project(i64);
///
/// #[evicts(Project(id))]
/// async fn archive(db: &mut PgConnection, id: i64) -> sqlx::Result<()> {
///     sqlx::query("UPDATE projects SET archived = true WHERE id = $1").bind(id).execute(db).await?;
///     Ok(())
/// }
///
/// async fn archive_both(pool: &PgPool, one: i64, other: i64) -> sqlx::Result<()> {
///     transaction(pool, async |tx| {
///         archive(tx, one).await?;
///         archive(tx, other).await
///     })
///     .await
/// }
/// ```
///
/// - `source` is a pool or a connection. Given a transaction, as in `transaction(&mut *tx, ..)`, it
///   makes a savepoint, whose evictions wait for the commit around it.
/// - Cached calls in `body` run their bodies and store nothing.
/// - If the commit gets no answer, or the future is dropped, it evicts at once, and again at doubling
///   delays for 30 s.
/// - A rollback evicts too, since a function inside may have written on another connection.
/// - An `#[evicts]` call around it evicts unless it has `on = ok`, fails, and no transaction in it
///   committed. If that call waited only inside transactions that were rolled back, its holds on strict
///   clusters end at once.
///
/// If the process dies between the commit and the eviction, the eviction is lost.
/// [`Outbox::transaction`] closes that gap.
///
/// # Errors
/// The body's, or the one from beginning or committing. An eviction that cannot be delivered is
/// no error: the cache counts, logs and retries it.
pub fn transaction<'c, T, E: From<sqlx::Error>>(
    source: impl Acquire<'c, Database = Postgres>,
    body: impl AsyncFnOnce(&mut PgTransaction<'_>) -> Result<T, E>,
) -> impl Future<Output = Result<T, E>> {
    // An `async fn` would hold `source`, and the compiler could not prove its future `Send`.
    run(source.acquire(), None, body)
}

pub(crate) async fn run<C: DerefMut<Target = PgConnection>, T, E: From<sqlx::Error>>(
    connection: impl Future<Output = sqlx::Result<C>>,
    outbox: Option<&Outbox>,
    body: impl AsyncFnOnce(&mut PgTransaction<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let scope = Scope::open();
    let mut outcome = Outcome::RolledBack;
    let mut rows = Rows::default();
    // The connection is back in its pool before the eviction is waited for.
    let result = Box::pin(async {
        let mut connection = connection.await?;
        let is_savepoint = connection.is_in_transaction();
        if is_savepoint {
            outcome = Outcome::SavepointRolledBack;
        }
        let mut tx = Connection::begin(&mut *connection).await?;
        let mut result = scope.enclose(async { body(&mut tx).await }).await;
        if result.is_ok() && outbox.is_some() {
            match Rows::insert(&mut tx, scope.owed()).await {
                Ok(inserted) => rows = inserted,
                Err(error) => result = Err(error.into()),
            }
        }
        if result.is_err() {
            // If this fails the connection is broken, which rolls back as well.
            let _ = tx.rollback().await;
            return result;
        }
        let commit = tx.commit().await;
        outcome = match &commit {
            _ if is_savepoint => Outcome::SavepointReleased,
            Ok(()) => Outcome::Committed,
            Err(error) if is_refusal(error) => Outcome::RolledBack,
            Err(_) => Outcome::Unknown,
        };
        commit?;
        result
    })
    .await;
    let delivery = scope.end(outcome).await;
    if let Some(outbox) = outbox {
        outbox.remove_once_delivered(rows, delivery);
    }
    result
}

/// Whether Postgres answered a commit by rolling back: for a deferred constraint or trigger, a
/// serialization failure or a deadlock. Other errors, such as a shutdown, can follow the commit.
fn is_refusal(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| code.starts_with("23") || matches!(&*code, "40001" | "40P01" | "P0001"))
}
