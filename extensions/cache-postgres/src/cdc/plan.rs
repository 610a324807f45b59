//! The rules, checked against the catalog and the services' kinds, and bound to tables and columns.

use std::collections::{BTreeMap, BTreeSet};

use cache_runtime::admin::Kinds;
use sqlx::PgConnection;
use sqlx::postgres::types::Oid;

use super::catalog::{self, Relative};
use super::kinds::{self, Verdict};
use super::publication::Published;
use super::rules::Rule;
use super::target::Target;
use super::{Error, Rules, identity, in_time};

/// The SQLSTATE classes of the errors that one table can cause: bad data, and a missing right.
const ABOUT_ONE_TABLE: &[&str] = &["22", "42501"];

/// The best that the tables allow. A problem with one of them does not affect the others.
pub(super) struct Plan {
    pub tables: Vec<Table>,
    /// What is worth knowing, but is no reason to refuse a rule.
    pub warnings: Vec<String>,
}

/// One rule's part of the plan.
#[derive(Default)]
pub(super) struct Table {
    /// See [`Rule::id`].
    pub rule_id: u64,
    /// A target that does not fit stands for its whole kind.
    pub targets: Vec<Target>,
    /// The table, its partitions and its child tables. It is empty if there is no such table.
    pub family: Vec<Oid>,
    /// The oids and quoted names of those of the family that belong in the publication.
    pub members: BTreeMap<u32, String>,
    pub is_partitioned: bool,
    /// Some of the family's changes do not reach the stream.
    pub has_unstreamed_changes: bool,
    /// See [`catalog::definition`].
    pub definition: i64,
    /// Each is named with its fix.
    pub problems: Vec<String>,
}

impl Plan {
    pub async fn resolve(
        sql: &mut PgConnection,
        rules: &Rules,
        recorded: &Kinds,
        publication: &str,
    ) -> Result<Self, Error> {
        let (mut tables, mut unverified) = (Vec::new(), BTreeSet::new());
        for rule in &rules.tables {
            let mut table = Table::unbound(rule);
            match in_time(table.bind(sql, rule, publication)).await {
                Err(Error::Database(error)) if catalog::has_code(&error, ABOUT_ONE_TABLE) => {
                    table = Table::unbound(rule);
                    table.has_unstreamed_changes = true;
                    table.blame(rule, &error.to_string());
                }
                bound => bound?,
            }
            for (index, pattern) in rule.evicts.iter().enumerate() {
                match kinds::judge(pattern, recorded) {
                    _ if rules.unchecked_kinds.contains(&pattern.kind) => {}
                    Verdict::Fits => {}
                    Verdict::Unverified => drop(unverified.insert(&pattern.kind)),
                    Verdict::Misfit(problem) => {
                        table.targets[index] = Target::whole(&pattern.kind);
                        table.blame(rule, &problem);
                    }
                }
            }
            tables.push(table);
        }
        let warning = (!unverified.is_empty()).then(|| {
            format!(
                "the kinds {unverified:?} cannot be checked, since no service has recorded them"
            )
        });
        let warnings = warning.into_iter().collect();
        Ok(Self { tables, warnings })
    }

    /// The oids and quoted names of the tables that belong in the publication.
    pub fn members(&self) -> BTreeMap<u32, &str> {
        let members = self.tables.iter().flat_map(|table| &table.members);
        members.map(|(oid, name)| (*oid, name.as_str())).collect()
    }

    pub fn problems(&self) -> Vec<String> {
        let problems = self.tables.iter().flat_map(|table| &table.problems);
        problems.cloned().collect()
    }
}

impl Table {
    fn unbound(rule: &Rule) -> Self {
        let kinds = rule.evicts.iter().map(|pattern| &pattern.kind);
        Self {
            rule_id: rule.id(),
            targets: kinds.map(|kind| Target::whole(kind)).collect(),
            ..Self::default()
        }
    }

    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.targets.iter().map(|target| target.kind.as_str())
    }

    /// The names of the members that the publication lacks.
    pub fn unpublished(&self, published: &Published) -> Vec<&str> {
        let members = self.members.iter();
        let missing = members.filter(|(oid, _)| !published.members.contains_key(oid));
        missing.map(|(_, name)| name.as_str()).collect()
    }

    fn blame(&mut self, rule: &Rule, problem: &str) {
        let name = rule.name.trim();
        self.problems
            .push(format!("in the table {name:?}, {problem}"));
    }

    async fn bind(
        &mut self,
        sql: &mut PgConnection,
        rule: &Rule,
        publication: &str,
    ) -> sqlx::Result<()> {
        let name = rule.name.trim();
        let Some(oid) = catalog::find(sql, name).await? else {
            self.problems.push(format!(
                "there is no table {name:?}; in a schema, write it as SQL does: `billing.\"Invoice\"`"
            ));
            return Ok(());
        };
        let columns = catalog::columns(sql, oid).await?;
        for (index, pattern) in rule.evicts.iter().enumerate() {
            match Target::bind(pattern, &columns) {
                Ok(target) => self.targets[index] = target,
                Err(problem) => self.blame(rule, &problem),
            }
        }
        let family = catalog::family(sql, oid).await?;
        let id_columns = Vec::from_iter(self.targets.iter().flat_map(Target::columns));
        for relative in family.iter().filter(|relative| !relative.is_partitioned) {
            self.has_unstreamed_changes |= !is_publishable(relative);
            self.problems.extend(match relative.is_logged {
                // Rows that lack a target's column evict its kind, so the target can stay.
                true => identity::problem(sql, relative, &id_columns, publication).await?,
                false => Some(format!(
                    "{} is a view, or an unlogged or foreign table: Postgres logs no changes for it",
                    relative.name
                )),
            });
        }
        self.is_partitioned = family.iter().any(|relative| relative.is_partitioned);
        self.family = family.iter().map(|relative| relative.oid).collect();
        self.members = members(&family);
        self.definition = catalog::definition(sql, &self.family).await?;
        Ok(())
    }
}

fn is_publishable(relative: &Relative) -> bool {
    relative.is_logged && relative.is_safe
}

/// Publishing a partitioned table publishes its future partitions too, which is safe only if they
/// inherit a primary key. Otherwise each partition is published once it has an identity.
fn members(family: &[Relative]) -> BTreeMap<u32, String> {
    let entry = |relative: &Relative| (relative.oid.0, relative.name.clone());
    match family {
        [root, ..] if root.is_partitioned && family.iter().all(is_publishable) => {
            [entry(root)].into()
        }
        _ => {
            let tables = family.iter().filter(|relative| !relative.is_partitioned);
            tables
                .filter(|table| is_publishable(table))
                .map(entry)
                .collect()
        }
    }
}
