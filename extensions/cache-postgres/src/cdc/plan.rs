//! The rules, checked against the catalog and bound to its tables and columns.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::postgres::types::Oid;
use sqlx::{PgConnection, query_as, query_scalar};

use super::pattern::{Id, Pattern};
use super::{Error, Rules};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Plan {
    /// The publication's tables, with their quoted names. Partitions come with their parents.
    pub members: BTreeMap<u32, String>,
    /// What the rows of each table or partition evict.
    pub targets: BTreeMap<u32, Vec<Target>>,
    /// The kinds of partitioned tables, whose rows can come and go with no change in the stream.
    pub partitioned_kinds: BTreeSet<String>,
    /// Every kind in the rules, even of a table that has gone.
    pub kinds: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Target {
    pub kind: String,
    /// `None` stands for every cluster of the kind.
    pub fields: Option<Vec<Field>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Field {
    Text(String),
    Column {
        name: String,
        type_oid: u32,
        form: Form,
    },
}

/// How Postgres's text for a value differs from what `Display` writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Same,
    Boolean,
    Padded,
}

/// A row of `columns.sql`.
type Column = (String, Oid, String);
/// A row of `family.sql`.
type Relative = (Oid, String, bool, bool, bool, Option<Vec<String>>);

impl Plan {
    /// The best plan that the tables allow, and every problem that it finds.
    pub async fn resolve(
        sql: &mut PgConnection,
        rules: &Rules,
        publication: &str,
    ) -> Result<(Self, Vec<String>), Error> {
        let published: Vec<Oid> = query_scalar(
            "SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
             WHERE pubname = $1",
        )
        .bind(publication)
        .fetch_all(&mut *sql)
        .await?;
        let mut unpublishable = BTreeSet::new();
        let mut plan = Self::default();
        let mut problems = server_problems(sql).await?;
        for table in &rules.tables {
            let name = table.name.trim();
            let kinds = table.evicts.iter().map(|pattern| pattern.kind.clone());
            plan.kinds.extend(kinds);
            let Some(oid) = find(sql, name).await? else {
                problems.push(format!(
                    "there is no table {name:?}; in a schema, write it as SQL does: `billing.\"Invoice\"`"
                ));
                continue;
            };
            let columns: Vec<Column> = query_as(include_str!("sql/columns.sql"))
                .bind(oid)
                .fetch_all(&mut *sql)
                .await?;
            let mut targets = Vec::new();
            for pattern in &table.evicts {
                targets.push(bind(pattern, &columns).unwrap_or_else(|problem| {
                    problems.push(format!("in the table {name:?}, {problem}"));
                    Target {
                        kind: pattern.kind.clone(),
                        fields: None,
                    }
                }));
            }
            let family: Vec<Relative> = query_as(include_str!("sql/family.sql"))
                .bind(oid)
                .fetch_all(&mut *sql)
                .await?;
            for (id, name, is_partitioned, is_partition, is_logged, identity) in family {
                let member = if is_partition { oid } else { id };
                if !is_logged {
                    unpublishable.insert(id.0);
                    problems.push(format!("{name} is a view, or an unlogged or foreign table: Postgres logs no changes for it"));
                } else if is_partitioned {
                    plan.partitioned_kinds
                        .extend(targets.iter().map(|target| target.kind.clone()));
                } else if let Some(key) = identity {
                    // Rows that lack a target's column evict its kind, so the target can stay.
                    problems.extend(identity_problem(&name, &key, &targets));
                    if key.is_empty() && !published.contains(&member) {
                        unpublishable.insert(member.0);
                    }
                }
                plan.targets
                    .entry(id.0)
                    .or_default()
                    .extend_from_slice(&targets);
                if id == member {
                    plan.members.insert(id.0, name);
                }
            }
        }
        plan.members.retain(|oid, _| !unpublishable.contains(oid));
        Ok((plan, problems))
    }
}

async fn server_problems(sql: &mut PgConnection) -> Result<Vec<String>, Error> {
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

/// The table with exactly this name, or else the one that SQL would mean by it.
async fn find(sql: &mut PgConnection, name: &str) -> Result<Option<Oid>, Error> {
    let lookup = "SELECT coalesce(to_regclass(quote_ident($1)), to_regclass($1))::oid";
    let is_malformed = |code: &str| ["42601", "42602", "0A000"].contains(&code);
    match query_scalar(lookup).bind(name).fetch_one(sql).await {
        Err(sqlx::Error::Database(error))
            if error.code().is_some_and(|code| is_malformed(&code)) =>
        {
            Ok(None)
        }
        found => Ok(found?),
    }
}

fn bind(pattern: &Pattern, columns: &[Column]) -> Result<Target, String> {
    let kind = pattern.kind.clone();
    let named = |name: &str| columns.iter().find(|column| column.0 == name);
    let field = |id: &Id| match id {
        Id::Bare(text) if named(text).is_some() => Err(format!(
            "`{text}` is a column: write `{{{text}}}` for its value, or `'{text}'` for that word"
        )),
        Id::Bare(text) | Id::Quoted(text) => Ok(Field::Text(text.clone())),
        Id::Column(name) => {
            let as_sql = match name
                .strip_prefix('"')
                .and_then(|rest| rest.strip_suffix('"'))
            {
                Some(quoted) => quoted.replace("\"\"", "\""),
                None => name.to_ascii_lowercase(),
            };
            let column = named(name).or_else(|| named(&as_sql));
            let (name, oid, base) = column.ok_or_else(|| format!("there is no column {name:?}"))?;
            let form = match base.as_str() {
                "smallint" | "integer" | "bigint" | "oid" | "uuid" | "date" | "enum" => Form::Same,
                "text" | "character varying" | "name" => Form::Same,
                "boolean" => Form::Boolean,
                "character" => Form::Padded,
                _ => {
                    return Err(format!(
                        "the {base} column {name:?} gives no id that is sure to match Rust's: use another, or `{kind}:*`"
                    ));
                }
            };
            Ok(Field::Column {
                name: name.clone(),
                type_oid: oid.0,
                form,
            })
        }
    };
    let fields = pattern
        .ids
        .as_ref()
        .map(|ids| ids.iter().map(field).collect());
    let fields = fields.transpose()?;
    Ok(Target { kind, fields })
}

/// Postgres logs only the identity's columns of an old row. And it refuses to update a published
/// table that has no identity, so publishing one would break its writers.
fn identity_problem(table: &str, identity: &[String], targets: &[Target]) -> Option<String> {
    let mut fields = targets.iter().flat_map(|target| &target.fields).flatten();
    let missing = fields.find_map(|field| match field {
        Field::Column { name, .. } if !identity.contains(name) => Some(name),
        _ => None,
    });
    let problem = match missing {
        Some(column) => format!("the column {column:?} is not in the replica identity of {table}"),
        None if identity.is_empty() => format!("{table} has no replica identity"),
        None => return None,
    };
    Some(format!(
        "{problem}: run `ALTER TABLE {table} REPLICA IDENTITY FULL`"
    ))
}
