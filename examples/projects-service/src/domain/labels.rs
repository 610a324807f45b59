//! Label sets, and the figures that come from them.

use std::sync::Arc;

use cache_runtime::{cacheable, evicts};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool, query, query_as, query_scalar};

use super::Name;
use crate::clusters::{LabelSet, Project, ProjectStatistics, SnapshotCandidates};
use crate::events::LabelItemEdited;
use crate::{Id, Result};

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Detail {
    pub name: String,
    pub items: Vec<Item>,
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Item {
    pub id: Id,
    pub name: String,
    pub approved: bool,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Statistics {
    pub items: i64,
    pub approved: i64,
    pub distinct_names: i64,
}

#[derive(Deserialize)]
pub struct Edit {
    pub name: Name,
    pub approved: bool,
}

#[cacheable(cluster = (Project(project), LabelSet(id)), ttl = "10m", skip(db))]
pub async fn detail(db: &PgPool, project: Id, id: Id) -> Result<Arc<Detail>> {
    let select = query_scalar("SELECT name FROM live_label_sets WHERE project_id = $1 AND id = $2");
    let name = select.bind(project).bind(id).fetch_one(db).await?;
    let select =
        query_as("SELECT id, name, approved FROM label_items WHERE label_set_id = $1 ORDER BY id");
    let rows = select.bind(id).fetch_all(db).await?.into_iter();
    let items = Vec::from_iter(rows.map(|(id, name, approved)| Item { id, name, approved }));
    Ok(Arc::new(Detail { name, items }))
}

#[cacheable(cluster = (Project(project), ProjectStatistics(project)), ttl = "10m", skip(db))]
pub async fn statistics(db: &PgPool, project: Id) -> Result<Statistics> {
    let select = query_as(
        "SELECT count(*), count(*) FILTER (WHERE approved), count(DISTINCT i.name)
         FROM label_items i JOIN live_label_sets s ON s.id = i.label_set_id
         WHERE project_id = $1",
    );
    let (items, approved, distinct_names) = select.bind(project).fetch_one(db).await?;
    Ok(Statistics {
        items,
        approved,
        distinct_names,
    })
}

/// The label sets whose items are all approved.
#[cacheable(cluster = (Project(project), SnapshotCandidates(project)), ttl = "10m", skip(db))]
pub async fn snapshot_candidates(db: &PgPool, project: Id) -> Result<Vec<Id>> {
    let select = query_scalar(
        "SELECT s.id FROM label_items i JOIN live_label_sets s ON s.id = i.label_set_id
         WHERE project_id = $1 GROUP BY s.id HAVING bool_and(approved) ORDER BY s.id",
    );
    Ok(select.bind(project).fetch_all(db).await?)
}

#[evicts(|event| event)]
pub async fn edit_item(
    db: &mut PgConnection,
    project: Id,
    item: Id,
    edit: Edit,
) -> Result<LabelItemEdited> {
    // The event depends on the old value, which without the lock another edit could change.
    let select = query_as(
        "SELECT s.id, approved FROM label_items i JOIN live_label_sets s ON s.id = i.label_set_id
         WHERE project_id = $1 AND i.id = $2 FOR UPDATE OF i",
    );
    let (label_set, was_approved) = select.bind(project).bind(item).fetch_one(&mut *db).await?;
    let update = query("UPDATE label_items SET name = $2, approved = $3 WHERE id = $1");
    let update = update.bind(item).bind(edit.name.0).bind(edit.approved);
    update.execute(db).await?;
    Ok(LabelItemEdited {
        project,
        label_set,
        was_approved,
        is_approved: edit.approved,
    })
}
