//! Projects, and the trash.

use std::sync::Arc;

use cache_runtime::{CacheKey, cacheable, evicts};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool, query_as};

use super::{Name, Page, Paging, Text};
use crate::clusters::{GroupProjects, Project, ProjectDetail};
use crate::events::{ProjectMoved, ProjectRenamed};
use crate::{Error, Id, Result};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Detail {
    pub id: Id,
    pub name: String,
    pub pinned: bool,
}

type Row = (Id, String, bool);

impl From<Row> for Detail {
    fn from((id, name, pinned): Row) -> Self {
        Self { id, name, pinned }
    }
}

#[derive(CacheKey, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    search: Text,
    trashed: bool,
}

#[cacheable(cluster = (Project(id), ProjectDetail(id)), ttl = "10m", skip(db))]
pub async fn detail(db: &PgPool, id: Id) -> Result<Detail> {
    let select = query_as::<_, Row>("SELECT id, name, pinned FROM live_projects WHERE id = $1");
    Ok(select.bind(id).fetch_one(db).await?.into())
}

#[cacheable(cluster = GroupProjects(group), ttl = "10m", skip(db))]
pub async fn list(
    db: &PgPool,
    group: Id,
    filter: &Filter,
    paging: Paging,
) -> Result<Arc<Page<Detail>>> {
    let select = query_as::<_, Row>(
        "SELECT id, name, pinned FROM projects
         WHERE group_id = $1 AND trashed = $2 AND strpos(lower(name), lower($3)) > 0
         ORDER BY name, id LIMIT $4 OFFSET $5",
    )
    .bind(group)
    .bind(filter.trashed)
    .bind(&filter.search.0)
    .bind(paging.limit())
    .bind(paging.offset());
    Ok(Arc::new(paging.page(select.fetch_all(db).await?)))
}

#[evicts(|event| event)]
pub async fn rename(db: &mut PgConnection, project: Id, name: Name) -> Result<ProjectRenamed> {
    let update =
        query_as("UPDATE live_projects SET name = $2 WHERE id = $1 RETURNING group_id, pinned");
    let (group, is_pinned) = update.bind(project).bind(name.0).fetch_one(db).await?;
    Ok(ProjectRenamed {
        project,
        group,
        is_pinned,
    })
}

/// Moves projects into the trash or out of it, and passes over those that are there already.
#[evicts(|events| events)]
pub async fn set_trashed(
    db: &mut PgConnection,
    group: Id,
    projects: Vec<Id>,
    trashed: bool,
) -> Result<Vec<ProjectMoved>> {
    if projects.len() > 10_000 {
        return Err(Error::Invalid("expected at most 10,000 projects"));
    }
    let update = query_as(
        "UPDATE projects SET trashed = $3 WHERE group_id = $1 AND id = ANY($2) AND trashed <> $3
         RETURNING id, pinned",
    );
    let update = update.bind(group).bind(projects).bind(trashed);
    let moved = |(project, is_pinned)| ProjectMoved {
        project,
        group,
        is_pinned,
    };
    Ok(update.fetch_all(db).await?.into_iter().map(moved).collect())
}
