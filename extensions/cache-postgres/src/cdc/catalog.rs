//! What Postgres's catalog says about the server and its tables. Nothing here locks a table.

use std::collections::BTreeSet;

use sqlx::postgres::PgRow;
use sqlx::postgres::types::Oid;
use sqlx::{AssertSqlSafe, PgConnection, Row, query, query_as, query_scalar};

use super::Error;
use super::wire::APPLICATION;

/// The one definition of a table that is safe to publish, for the SQL that has `{is_safe}`.
const IS_SAFE: &str = include_str!("sql/is_safe.sql");

pub(super) struct Column {
    pub name: String,
    pub type_oid: u32,
    /// The name of the type under its domains, or `enum` or `generated`.
    pub base_type: String,
    /// Its collation, if that takes different texts for equal.
    pub inexact_collation: Option<String>,
}

/// A table, or one of its partitions or child tables.
pub(super) struct Relative {
    pub oid: Oid,
    /// With its schema, quoted as SQL needs it.
    pub name: String,
    pub is_partitioned: bool,
    pub is_logged: bool,
    /// Postgres accepts its updates while it is published, and those of its future partitions.
    pub is_safe: bool,
    /// The columns of its replica identity. `None` stands for all of them.
    pub identity: Option<Vec<String>>,
}

pub(super) fn with_is_safe(sql: &str) -> String {
    sql.replace("{is_safe}", IS_SAFE.trim_end())
}

/// Whether Postgres refused a statement with an SQLSTATE that begins with one of these.
pub(super) fn has_code(error: &sqlx::Error, codes: &[&str]) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| codes.iter().any(|start| code.starts_with(start)))
}

/// The table with exactly this name, or else the one that SQL would mean by it.
pub(super) async fn find(sql: &mut PgConnection, name: &str) -> sqlx::Result<Option<Oid>> {
    const MALFORMED_NAME: &[&str] = &["42601", "42602", "0A000"];
    let lookup = "SELECT coalesce(to_regclass(quote_ident($1)), to_regclass($1))::oid";
    match query_scalar(lookup).bind(name).fetch_one(sql).await {
        Err(error) if has_code(&error, MALFORMED_NAME) => Ok(None),
        found => found,
    }
}

pub(super) async fn columns(sql: &mut PgConnection, table: Oid) -> sqlx::Result<Vec<Column>> {
    let read = |row: PgRow| {
        Ok(Column {
            name: row.try_get("name")?,
            type_oid: row.try_get::<Oid, _>("type_oid")?.0,
            base_type: row.try_get("base_type")?,
            inexact_collation: row.try_get("inexact_collation")?,
        })
    };
    let columns = query(include_str!("sql/columns.sql")).bind(table);
    columns.try_map(read).fetch_all(sql).await
}

/// The table itself comes first.
pub(super) async fn family(sql: &mut PgConnection, table: Oid) -> sqlx::Result<Vec<Relative>> {
    let read = |row: PgRow| {
        Ok(Relative {
            oid: row.try_get("oid")?,
            name: row.try_get("name")?,
            is_partitioned: row.try_get("is_partitioned")?,
            is_logged: row.try_get("is_logged")?,
            is_safe: row.try_get("is_safe")?,
            identity: row.try_get("identity")?,
        })
    };
    let family = query(AssertSqlSafe(with_is_safe(include_str!("sql/family.sql"))));
    family.bind(table).try_map(read).fetch_all(sql).await
}

/// A hash that changes with all DDL that can change the family's rows without streaming them.
pub(super) async fn definition(sql: &mut PgConnection, family: &[Oid]) -> sqlx::Result<i64> {
    let definition = query_scalar(include_str!("sql/definition.sql"));
    definition.bind(family).fetch_one(sql).await
}

/// The ids of the open transactions that may have written to the family.
pub(super) async fn writers(
    sql: &mut PgConnection,
    family: &[Oid],
) -> sqlx::Result<BTreeSet<String>> {
    let writers = query_scalar(include_str!("sql/writers.sql")).bind(family);
    Ok(writers.fetch_all(sql).await?.into_iter().collect())
}

/// What keeps this server or this user from replicating, each with its fix.
pub(super) async fn server_problems(sql: &mut PgConnection) -> Result<Vec<String>, Error> {
    refuse_to_be_synchronous(sql).await?;
    let (level, user, may_replicate): (String, String, bool) = query_as(
        // Amazon RDS grants the right through a role of its own.
        "SELECT current_setting('wal_level'), quote_ident(rolname), rolsuper OR rolreplication
             OR coalesce(pg_has_role(oid, to_regrole('rds_replication'), 'USAGE'), false)
         FROM pg_roles WHERE rolname = current_user",
    )
    .fetch_one(sql)
    .await?;
    let level = (level != "logical").then(|| {
        format!("`wal_level` is `{level}`: run `ALTER SYSTEM SET wal_level = logical`, and restart Postgres")
    });
    let right = (!may_replicate)
        .then(|| format!("the user may not replicate: run `ALTER ROLE {user} REPLICATION`"));
    Ok(level.into_iter().chain(right).collect())
}

/// Postgres takes any replication client whose name matches for a standby that has the data.
pub(super) async fn refuse_to_be_synchronous(sql: &mut PgConnection) -> Result<(), Error> {
    let setting = query_scalar("SELECT current_setting('synchronous_standby_names')");
    let names: String = setting.fetch_one(sql).await?;
    match names.contains('*') || names.contains(APPLICATION) {
        true => Err(Error::Synchronous),
        false => Ok(()),
    }
}
