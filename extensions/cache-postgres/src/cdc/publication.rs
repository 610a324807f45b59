//! The publication, which has the slot's name: the tables whose changes Postgres streams.
//!
//! Postgres refuses to update a published table whose replica identity it cannot publish. So a
//! table is in the publication only while `sql/is_safe.sql` holds for it. The guard, an event
//! trigger, sees to that whether or not a follower runs.

use std::collections::BTreeMap;

use sqlx::postgres::types::Oid;
use sqlx::{AssertSqlSafe, Executor, PgConnection, query_as, query_scalar};

use super::catalog::{has_code, with_is_safe};
use super::progress::Progress;
use super::{Error, in_time};

const FORBIDDEN: &[&str] = &["42501"];
/// Another session holds a lock, or has just changed what the statement is about.
const OVERTAKEN: &[&str] = &["55P03", "40P01", "42P01", "3F000", "42704", "42710"];
/// Postgres interrupts an autovacuum for a lock that has been wanted for a second.
const LOCK_TIMEOUT: &str = "SET LOCAL lock_timeout = '1500ms'";
/// A statement then sees the DDL that an earlier one has waited for.
const ISOLATION: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED";
/// On Postgres 18, an identity that has a stored generated column needs this.
const GENERATED: &str = "publish_generated_columns = stored";

pub(super) const UNGUARDED: &str = "there is no guard, so DDL that leaves a table without a usable \
    replica identity makes its updates fail until a follower notices. A superuser can create the \
    guard with the SQL that `cachectl cdc --print-guard` prints";

/// The name needs no quoting inside a string.
#[derive(Clone, Copy)]
pub(super) struct Publication<'a>(pub &'a str);

/// The publication as it stands.
pub(super) struct Published {
    /// By the oids of their tables.
    pub members: BTreeMap<u32, Member>,
    pub progress: Progress,
    /// The server is Postgres 18 or later, and the publication lacks [`GENERATED`].
    pub omits_generated: bool,
}

pub(super) struct Member {
    /// A table that leaves the publication and comes back has another.
    pub entry_oid: u32,
    pub name: String,
}

/// What has become of a change to the publication.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Done,
    /// It may work the next time.
    Overtaken,
    Forbidden,
}

impl Publication<'_> {
    /// `None` unless it exists and publishes every kind of change.
    pub async fn read(self, sql: &mut PgConnection) -> Result<Option<Published>, Error> {
        let found = query_as(
            "SELECT oid, coalesce(obj_description(oid, 'pg_publication'), ''),
                    to_jsonb(p) ->> 'pubgencols' IS NOT DISTINCT FROM 'n'
             FROM pg_publication p
             WHERE pubname = $1 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
               AND NOT pubviaroot AND NOT puballtables",
        );
        let found: Option<(Oid, String, bool)> =
            in_time(found.bind(self.0).fetch_optional(&mut *sql)).await?;
        let Some((oid, comment, omits_generated)) = found else {
            return Ok(None);
        };
        let members = "SELECT prrelid, oid, prrelid::regclass::text FROM pg_publication_rel WHERE prpubid = $1";
        let members: Vec<(Oid, Oid, String)> =
            in_time(query_as(members).bind(oid).fetch_all(sql)).await?;
        let member =
            |(table, Oid(entry_oid), name): (Oid, _, _)| (table.0, Member { entry_oid, name });
        Ok(Some(Published {
            members: members.into_iter().map(member).collect(),
            progress: Progress::read(&comment),
            omits_generated,
        }))
    }

    /// Creates it without tables. If the user may not, returns how to create it with `tables`.
    pub async fn create(
        self,
        sql: &mut PgConnection,
        tables: &[&str],
    ) -> Result<Option<String>, Error> {
        let statement = self.creation(sql, &[]).await?;
        match in_time(sql.execute(AssertSqlSafe(statement))).await {
            Err(Error::Database(error)) if has_code(&error, FORBIDDEN) => {
                self.ask_to_create(sql, tables).await.map(Some)
            }
            created => created.map(|_| None),
        }
    }

    /// Partitions are published under their own names, or truncating one would not be.
    async fn creation(self, sql: &mut PgConnection, tables: &[&str]) -> Result<String, Error> {
        let name = self.0;
        let mut statement =
            format!("DROP PUBLICATION IF EXISTS \"{name}\"; CREATE PUBLICATION \"{name}\"");
        if !tables.is_empty() {
            statement += &format!(" FOR TABLE {}", list(tables));
        }
        let is_18 = query_scalar("SELECT current_setting('server_version_num')::int >= 180000");
        if in_time(is_18.fetch_one(sql)).await? {
            statement += &format!(" WITH ({GENERATED})");
        }
        Ok(statement)
    }

    pub async fn ask_to_create(
        self,
        sql: &mut PgConnection,
        tables: &[&str],
    ) -> Result<String, Error> {
        let (name, creation) = (self.0, self.creation(sql, tables).await?);
        let user = query_scalar("SELECT quote_ident(current_user)");
        let user: String = in_time(user.fetch_one(sql)).await?;
        Ok(format!(
            "the user may not create the publication: as an administrator, run `{creation}; \
             ALTER PUBLICATION \"{name}\" OWNER TO {user}`"
        ))
    }

    pub fn ask_to_add(self, tables: &[&str]) -> String {
        format!(
            "the user may not publish a table that it does not own: as an administrator, run `{}`",
            self.alteration(&format!("ADD TABLE {}", list(tables)))
        )
    }

    /// Why the user cannot keep the publication safe, if it cannot.
    pub async fn problem(self, sql: &mut PgConnection) -> Result<Option<String>, Error> {
        let unless_owner = query_scalar(
            "SELECT quote_ident(current_user) FROM pg_publication
             WHERE pubname = $1 AND NOT pg_has_role(pubowner, 'USAGE')",
        );
        let user: Option<String> = in_time(unless_owner.bind(self.0).fetch_optional(sql)).await?;
        Ok(user.map(|user| {
            let fix = self.alteration(&format!("OWNER TO {user}"));
            format!("the user does not own the publication: as an administrator, run `{fix}`")
        }))
    }

    /// Undoes whatever makes writes fail, whoever did it. It does not depend on the rules.
    pub async fn mend(self, sql: &mut PgConnection, published: &Published) -> Result<(), Error> {
        if published.omits_generated {
            // No table may be added before this has worked.
            in_time(sql.execute(AssertSqlSafe(self.generated_columns_fix()))).await?;
        }
        attempt(sql, &format!("DO $$\n{}$$", self.unpublish_unsafe(""))).await?;
        Ok(())
    }

    pub fn generated_columns_fix(self) -> String {
        self.alteration(&format!("SET ({GENERATED})"))
    }

    /// The table is checked again under the lock that adding it takes, so that DDL cannot slip in.
    pub async fn add(self, sql: &mut PgConnection, name: &str) -> Result<Outcome, Error> {
        let add = self.alteration(&format!("ADD TABLE ONLY {name}"));
        let check = self.unpublish_unsafe(" AND r.xmin = pg_current_xact_id()::xid");
        attempt(sql, &format!("{add}; DO $$\n{check}$$")).await
    }

    pub async fn remove(self, sql: &mut PgConnection, name: &str) -> Result<Outcome, Error> {
        attempt(sql, &self.alteration(&format!("DROP TABLE ONLY {name}"))).await
    }

    /// Makes the stream look up again which tables are published. Before the minor releases of May
    /// 2025, a transaction that was open while a table was added could leave the old answer there.
    pub async fn invalidate(self, sql: &mut PgConnection) -> Result<Outcome, Error> {
        attempt(
            sql,
            &self.alteration("SET (publish_via_partition_root = false)"),
        )
        .await
    }

    /// Waits for a migration that has locked the publication, as creating a slot would.
    pub async fn save(self, sql: &mut PgConnection, progress: &Progress) -> Result<(), Error> {
        sql.execute(AssertSqlSafe(self.comment(progress))).await?;
        Ok(())
    }

    pub async fn try_to_save(
        self,
        sql: &mut PgConnection,
        progress: &Progress,
    ) -> Result<Outcome, Error> {
        attempt(sql, &self.comment(progress)).await
    }

    fn comment(self, progress: &Progress) -> String {
        format!("COMMENT ON PUBLICATION \"{}\" IS '{progress}'", self.0)
    }

    /// The statements that create the guard, unless it exists. Only a superuser may run them.
    pub async fn missing_guard(self, sql: &mut PgConnection) -> Result<Option<String>, Error> {
        let exists =
            query_scalar("SELECT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = $1)");
        let exists: bool = in_time(exists.bind(self.0).fetch_one(sql)).await?;
        let guard = include_str!("sql/guard.sql").replace("{name}", self.0);
        Ok((!exists).then(|| guard.replace("{unpublish}", self.unpublish_unsafe("").trim_end())))
    }

    /// Creates the guard if the user may, and says whether there is one.
    pub async fn guard(self, sql: &mut PgConnection) -> Result<bool, Error> {
        match self.missing_guard(sql).await? {
            Some(guard) => Ok(attempt(sql, &guard).await? == Outcome::Done),
            None => Ok(true),
        }
    }

    /// A block of PL/pgSQL. `only` is a further condition on the publication's entry `r`.
    fn unpublish_unsafe(self, only: &str) -> String {
        let block = with_is_safe(include_str!("sql/unpublish.sql"));
        block.replace("{name}", self.0).replace("{only}", only)
    }

    fn alteration(self, action: &str) -> String {
        format!("ALTER PUBLICATION \"{}\" {action}", self.0)
    }
}

fn list(tables: &[&str]) -> String {
    Vec::from_iter(tables.iter().map(|table| format!("ONLY {table}"))).join(", ")
}

/// Runs statements in one transaction, which gives way to a migration that holds a lock.
async fn attempt(sql: &mut PgConnection, statements: &str) -> Result<Outcome, Error> {
    let statements = AssertSqlSafe(format!("{ISOLATION}; {LOCK_TIMEOUT}; {statements}"));
    match in_time(sql.execute(statements)).await {
        Err(Error::Database(error)) if has_code(&error, OVERTAKEN) => Ok(Outcome::Overtaken),
        Err(Error::Database(error)) if has_code(&error, FORBIDDEN) => Ok(Outcome::Forbidden),
        result => result.map(|_| Outcome::Done),
    }
}
