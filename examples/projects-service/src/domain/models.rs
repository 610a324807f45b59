//! Models, what they train on, and how far a project's training has come.

use std::sync::Arc;

use cache_runtime::{CacheKey, cacheable, depends_on, evicts};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool, query, query_as, query_scalar};

use super::{Page, Paging};
use crate::clusters::{ApprovedLabels, Model, Project, ProjectModels, ProjectProgress};
use crate::events::ModelStatusChanged;
use crate::{Id, Result};

#[derive(CacheKey, Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Training,
    Ready,
    Failed,
}

impl Status {
    fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Training => "training",
            Self::Ready => "ready",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Detail {
    pub id: Id,
    pub name: String,
    pub status: String,
}

type Row = (Id, String, String);

impl From<Row> for Detail {
    fn from((id, name, status): Row) -> Self {
        Self { id, name, status }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Inputs {
    pub label_set: Id,
    pub labels: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Progress {
    pub models: i64,
    pub ready: i64,
}

#[derive(CacheKey, Default, Deserialize)]
pub struct Filter {
    status: Option<Status>,
}

#[cacheable(cluster = (Project(project), Model(id)), ttl = "10m", skip(db))]
pub async fn detail(db: &PgPool, project: Id, id: Id) -> Result<Detail> {
    let select = query_as::<_, Row>(
        "SELECT id, name, status FROM live_models WHERE project_id = $1 AND id = $2",
    );
    Ok(select.bind(project).bind(id).fetch_one(db).await?.into())
}

#[cacheable(cluster = (Project(project), ProjectModels(project)), ttl = "10m", skip(db))]
pub async fn list(
    db: &PgPool,
    project: Id,
    filter: &Filter,
    paging: Paging,
) -> Result<Arc<Page<Detail>>> {
    let select = query_as::<_, Row>(
        "SELECT id, name, status FROM live_models
         WHERE project_id = $1 AND ($2 IS NULL OR status = $2) ORDER BY id LIMIT $3 OFFSET $4",
    )
    .bind(project)
    .bind(filter.status.map(Status::as_str))
    .bind(paging.limit())
    .bind(paging.offset());
    Ok(Arc::new(paging.page(select.fetch_all(db).await?)))
}

#[cacheable(cluster = Project(project), ttl = "10m", skip(db))]
pub async fn inputs(db: &PgPool, project: Id, id: Id) -> Result<Inputs> {
    let select = query_as(
        "SELECT label_set_id, ARRAY(
             SELECT name FROM label_items WHERE label_set_id = m.label_set_id AND approved ORDER BY id
         ) FROM live_models m WHERE project_id = $1 AND id = $2",
    );
    let (label_set, labels) = select.bind(project).bind(id).fetch_one(db).await?;
    // Only the row says which label set this is.
    depends_on(ApprovedLabels(label_set));
    Ok(Inputs { label_set, labels })
}

#[cacheable(cluster = (Project(project), ProjectProgress(project)), ttl = "10m", skip(db))]
pub async fn progress(db: &PgPool, project: Id) -> Result<Progress> {
    let select = query_as(
        "SELECT count(*), count(*) FILTER (WHERE status = 'ready') FROM live_models
         WHERE project_id = $1",
    );
    let (models, ready) = select.bind(project).fetch_one(db).await?;
    Ok(Progress { models, ready })
}

#[evicts(|event| event)]
pub async fn set_status(
    db: &mut PgConnection,
    project: Id,
    model: Id,
    status: Status,
) -> Result<ModelStatusChanged> {
    let select = query_scalar(
        "SELECT status = 'ready' FROM live_models WHERE project_id = $1 AND id = $2
         FOR NO KEY UPDATE",
    );
    let was_ready = select.bind(project).bind(model).fetch_one(&mut *db).await?;
    let update = query("UPDATE models SET status = $2 WHERE id = $1");
    update.bind(model).bind(status.as_str()).execute(db).await?;
    Ok(ModelStatusChanged {
        project,
        model,
        was_ready,
        is_ready: status == Status::Ready,
    })
}
