//! Who may do what.

use std::collections::BTreeMap;
use std::sync::Arc;

use cache_runtime::{cacheable, evicts};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool, query, query_as, query_scalar};

use crate::clusters::Grants;
use crate::events::RoleChanged;
use crate::{Id, Result};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Outsider,
    Viewer,
    Editor,
}

/// A user's role in each group of which they are a member.
#[cacheable(cluster = Grants(user), ttl = "10m", skip(db))]
pub async fn roles(db: &PgPool, user: Id) -> Result<Arc<BTreeMap<Id, Role>>> {
    let select = query_as("SELECT group_id, can_edit FROM members WHERE user_id = $1");
    let rows: Vec<(Id, bool)> = select.bind(user).fetch_all(db).await?;
    let role = |(group, can_edit)| (group, if can_edit { Role::Editor } else { Role::Viewer });
    Ok(Arc::new(rows.into_iter().map(role).collect()))
}

/// A project never changes its group, so nothing need evict this.
#[cacheable(cluster = none, ttl = "1h", skip(db))]
pub async fn group_of(db: &PgPool, project: Id) -> Result<Id> {
    let select = query_scalar("SELECT group_id FROM projects WHERE id = $1");
    Ok(select.bind(project).fetch_one(db).await?)
}

/// A strict cluster is held before the write, so this event comes from the arguments.
#[evicts(RoleChanged { user })]
pub async fn set_role(db: &mut PgConnection, group: Id, user: Id, role: Role) -> Result<()> {
    let change = if role == Role::Outsider {
        query("DELETE FROM members WHERE user_id = $1 AND group_id = $2")
            .bind(user)
            .bind(group)
    } else {
        query(
            "INSERT INTO members VALUES ($1, $2, $3)
             ON CONFLICT (user_id, group_id) DO UPDATE SET can_edit = $3",
        )
        .bind(user)
        .bind(group)
        .bind(role == Role::Editor)
    };
    change.execute(db).await?;
    Ok(())
}
