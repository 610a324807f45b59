//! Checking rules without following them.

use cache_runtime::admin::Admin;
use sqlx::postgres::PgConnectOptions;
use sqlx::postgres::types::Oid;
use sqlx::{PgConnection, query_as};

use super::plan::Plan;
use super::publication::{Publication, Published, UNGUARDED};
use super::wire::Stream;
use super::{Error, Rules, catalog, connect, in_time, locate, printable};

/// What [`check`] has found. No text in it has a password, a row or a control character.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Each rule as it was read, such as `projects evicts project:{id}, catalog`.
    pub rules: Vec<String>,
    /// What keeps a rule from evicting as it says, each with its fix.
    pub problems: Vec<String>,
    /// What could not be checked, and what could go wrong later.
    pub warnings: Vec<String>,
    /// The SQL that creates the guard, if there is none. A superuser's follower runs it by itself.
    pub guard: Option<String>,
}

/// Compares the rules with the database, and with the kinds that the services have recorded. It
/// changes nothing in Postgres or Redis, and may run beside a follower.
///
/// A kind that is recorded with another number of ids is a problem, and so is one that is not recorded.
/// The latter is only a warning if no service has recorded any kind. It is also one if some cached
/// function names its clusters at run time, as with a `Tag`, and no recorded name is close to it.
///
/// `slot` is the name given to [`Builder::slot`](super::Builder::slot), if any.
///
/// ```no_run
/// use cache_postgres::cdc::{Rules, check};
///
/// # async fn verify(cache: cache_runtime::Cache) -> anyhow::Result<()> {
/// let database = "postgres://cache@127.0.0.1/shop".parse()?;
/// let report = check(&cache.admin()?, database, &Rules::read("rules.toml")?, None).await?;
/// assert!(report.problems.is_empty(), "{:#?}", report.problems);
/// # Ok(()) }
/// ```
///
/// # Errors
/// If a server is unreachable, or refuses the login.
pub async fn check(
    admin: &Admin,
    database: PgConnectOptions,
    rules: &Rules,
    slot: Option<&str>,
) -> Result<Report, Error> {
    let sql = &mut connect(&database).await?;
    let (database, slot) = locate(sql, database, admin.namespace(), slot).await?;
    let mut problems = in_time(catalog::server_problems(sql)).await?;
    if problems.is_empty() {
        in_time(Stream::connect(&database, false)).await?;
    }
    problems.extend(in_time(slot.problem(sql)).await?);
    let publication = slot.publication();
    problems.extend(publication.problem(sql).await?);
    let published = publication.read(sql).await?;
    if published
        .as_ref()
        .is_some_and(|found| found.omits_generated)
    {
        problems.push(format!(
            "the publication makes updates fail where a replica identity has a generated column: \
             start a follower, or run `{}`",
            publication.generated_columns_fix()
        ));
    }
    let mut plan = Plan::resolve(sql, rules, &admin.kinds().await?, slot.name()).await?;
    problems.extend(plan.problems());
    problems.extend(missing_right(sql, publication, published.as_ref(), &plan).await?);
    let guard = publication.missing_guard(sql).await?;
    let is_superuser = sqlx::query_scalar("SELECT current_setting('is_superuser')::bool");
    let is_superuser: bool = in_time(is_superuser.fetch_one(sql)).await?;
    if guard.is_some() && !is_superuser {
        plan.warnings.push(UNGUARDED.into());
    }
    let rules = rules.tables.iter().map(ToString::to_string);
    Ok(Report {
        rules: rules.map(|rule| printable(&rule)).collect(),
        problems: problems.iter().map(|problem| printable(problem)).collect(),
        warnings: plan.warnings,
        guard,
    })
}

/// Foresees what a follower learns by trying to publish the plan's tables.
async fn missing_right(
    sql: &mut PgConnection,
    publication: Publication<'_>,
    published: Option<&Published>,
    plan: &Plan,
) -> Result<Option<String>, Error> {
    let mut missing = plan.members();
    missing.retain(|oid, _| published.is_none_or(|found| !found.members.contains_key(oid)));
    let rights = query_as(
        "SELECT has_database_privilege(current_database(), 'CREATE'),
                NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY ($1) AND NOT pg_has_role(relowner, 'USAGE'))",
    );
    let rights = rights.bind(Vec::from_iter(missing.keys().copied().map(Oid)));
    let (may_create, owns_all): (bool, bool) = in_time(rights.fetch_one(&mut *sql)).await?;
    let tables = Vec::from_iter(missing.into_values());
    Ok(match published {
        None if !(may_create && owns_all) => Some(publication.ask_to_create(sql, &tables).await?),
        _ => (!owns_all).then(|| publication.ask_to_add(&tables)),
    })
}
