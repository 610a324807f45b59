//! A view counter that costs one transaction a second, however many views there are.

use cache_postgres::Outbox;
use cache_runtime::write_behind::{Batch, FlushError, Queue};
use cache_runtime::{Cache, cacheable, evicts};
use sqlx::{PgConnection, PgPool, query, query_scalar};

use crate::clusters::{Project, ProjectViews};
use crate::events::ProjectViewed;
use crate::{Error, Id, Result};

/// New views, by project.
pub type Views = Queue<Id, i64>;

pub async fn start(cache: &Cache, outbox: Outbox) -> Result<Views> {
    let add = |sum: &mut i64, more| *sum += more;
    let flush = move |batch| {
        let outbox = outbox.clone();
        async move {
            let saving = outbox.transaction(async |tx| save(tx, batch).await);
            saving.await.map(drop).map_err(flush_error)
        }
    };
    let queue = cache.write_behind("views");
    Ok(match cache.namespace() {
        Some(_) => queue.start(add, flush).await?,
        None => queue.start_in_memory(add, flush)?,
    })
}

/// A write that breaks a constraint is set aside alone. After any other error, the batch comes again.
fn flush_error(error: Error) -> FlushError {
    match error {
        Error::Database(e) => {
            FlushError::from_sqlstate(e.as_database_error().and_then(|e| e.code()), &e)
        }
        other => other.into(),
    }
}

#[cacheable(cluster = (Project(project), ProjectViews(project)), ttl = "10m", skip(db))]
pub async fn count(db: &PgPool, project: Id) -> Result<i64> {
    let select = query_scalar("SELECT views FROM live_projects WHERE id = $1");
    Ok(select.bind(project).fetch_one(db).await?)
}

#[evicts(|events| events)]
async fn save(db: &mut PgConnection, batch: Batch<Id, i64>) -> Result<Vec<ProjectViewed>> {
    let (projects, views): (Vec<Id>, Vec<i64>) = batch.writes.into_iter().unzip();
    // A batch may come twice. Its id is recorded with its views, so they count once.
    let update = query(
        "WITH old AS (DELETE FROM counted_batches WHERE counted_at < now() - interval '30 days'),
              new AS (INSERT INTO counted_batches VALUES ($1) ON CONFLICT DO NOTHING RETURNING id)
         UPDATE projects p SET views = p.views + batch.views
         FROM new, unnest($2, $3) AS batch (project, views) WHERE p.id = batch.project",
    );
    let update = update.bind(batch.id).bind(&projects).bind(views);
    update.execute(db).await?;
    let viewed = |project| ProjectViewed { project };
    Ok(projects.into_iter().map(viewed).collect())
}
