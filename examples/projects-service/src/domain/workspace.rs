//! The sidebar: every group, with its pinned projects.

use std::sync::Arc;

use cache_runtime::cacheable;
use serde::{Deserialize, Serialize};
use sqlx::{PgPool, query_as};

use crate::clusters::WorkspaceTree;
use crate::{Id, Result};

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Branch {
    pub group: Id,
    pub name: String,
    pub projects: Vec<(Id, String)>,
}

/// One entry serves all users. The caller leaves out the groups that its user may not see.
#[cacheable(cluster = WorkspaceTree, ttl = "10m", refresh = "80%", skip(db))]
pub async fn tree(db: &PgPool) -> Result<Arc<Vec<Branch>>> {
    let select = query_as(
        "SELECT g.id, g.name,
                array_remove(array_agg(p.id ORDER BY p.id), NULL),
                array_remove(array_agg(p.name ORDER BY p.id), NULL)
         FROM groups g LEFT JOIN live_projects p ON p.group_id = g.id AND p.pinned
         GROUP BY g.id ORDER BY g.id",
    );
    let rows: Vec<(Id, String, Vec<Id>, Vec<String>)> = select.fetch_all(db).await?;
    let branches = rows.into_iter().map(|(group, name, ids, names)| Branch {
        group,
        name,
        projects: ids.into_iter().zip(names).collect(),
    });
    Ok(Arc::new(branches.collect()))
}
