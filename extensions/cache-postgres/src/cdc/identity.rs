//! What is wrong with a table's replica identity, and a fix that makes no write fail.
//!
//! Postgres logs only the identity's columns of an old row. It also refuses to update a published
//! table whose identity is missing or has a column that the publication leaves out.

use sqlx::{PgConnection, query_as};
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::Relative;

/// A row of `identities.sql`.
struct Choices {
    may_be_full: bool,
    /// On such a server, a column that is added later can make `FULL` unsafe.
    has_virtual_columns: bool,
    /// The name of a unique index that can be the identity.
    key: Option<String>,
    /// The key has the targets' columns.
    key_suffices: bool,
    /// The key's columns and the targets', if a new index on them can be the identity.
    wider_key: Option<String>,
}

/// `None` if the table is safe to publish, and its identity holds all of `columns`.
pub(super) async fn problem(
    sql: &mut PgConnection,
    table: &Relative,
    columns: &[&str],
    publication: &str,
) -> sqlx::Result<Option<String>> {
    let Some(cause) = cause(table, columns) else {
        return Ok(None);
    };
    let choices = query_as(include_str!("sql/identities.sql"));
    let choices = choices.bind(table.oid).bind(columns).bind(publication);
    let (may_be_full, has_virtual_columns, key, key_suffices, wider_key) =
        choices.fetch_one(sql).await?;
    let choices = Choices {
        may_be_full,
        has_virtual_columns,
        key,
        key_suffices,
        wider_key,
    };
    Ok(Some(format!("{cause}: {}", choices.advice(table))))
}

fn cause(table: &Relative, columns: &[&str]) -> Option<String> {
    let name = &table.name;
    match &table.identity {
        None if table.is_safe => None,
        None => Some(format!(
            "{name} has `REPLICA IDENTITY FULL` and a virtual generated column, so Postgres would \
             refuse its updates if it were published"
        )),
        Some(key) if key.is_empty() => Some(format!("{name} has no replica identity")),
        Some(key) => {
            let is_missing = |column: &&&str| !key.iter().any(|part| part == **column);
            let column = columns.iter().find(is_missing)?;
            Some(format!(
                "the column {column:?} is not in the replica identity of {name}"
            ))
        }
    }
}

impl Choices {
    fn advice(&self, table: &Relative) -> String {
        let name = &table.name;
        let alter = format!("ALTER TABLE {name} REPLICA IDENTITY");
        let full = self.may_be_full.then(|| format!("run `{alter} FULL`"));
        let key = self
            .key
            .as_ref()
            .map(|key| format!("run `{alter} USING INDEX {key}`"));
        let wider_key = self.wider_key.as_ref().map(|columns| {
            let hash = xxh3_64(format!("{name} {columns}").as_bytes()) as u32;
            let index = format!("cache_identity_{hash:08x}");
            format!(
                "run `CREATE UNIQUE INDEX CONCURRENTLY {index} ON {name} ({columns})`, \
                 and then `{alter} USING INDEX {index}`"
            )
        });
        let index = if self.key_suffices {
            key.clone()
        } else {
            wider_key
        };
        let advice = match self.has_virtual_columns {
            true => index.or(full),
            false => full.or(index),
        };
        advice.unwrap_or_else(|| {
            let first = match key {
                _ if table.is_safe => String::new(),
                Some(key) => format!("{key}, and "),
                None => format!("add a primary key, run `{alter} DEFAULT`, and "),
            };
            format!(
                "{first}give `*` to each target whose columns are not in the identity, since a \
                 wider one could make writes fail"
            )
        })
    }
}
