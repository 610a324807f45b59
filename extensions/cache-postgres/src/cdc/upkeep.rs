//! Keeps the publication in step with the tables, and evicts for the changes that are not streamed.
//!
//! The stream says nothing of DDL, so the catalog is reviewed every few seconds. The review has a
//! connection of its own, and a lock that it waits for delays no row's eviction.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::admin::Kinds;
use parking_lot::Mutex;
use sqlx::PgConnection;
use tokio::time::{Instant, sleep};

use super::gaps::Gaps;
use super::plan::{Plan, Table};
use super::progress::Progress;
use super::publication::{Outcome, Publication, Published, UNGUARDED};
use super::routes::Routes;
use super::slot::Slot;
use super::{Error, Job, catalog, in_time, printable};

/// Between these bounds, reviews take a twentieth of the time.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long the services' kinds are used before they are read again.
const KINDS_TTL: Duration = Duration::from_secs(10);

pub(super) struct Upkeep {
    sql: PgConnection,
    /// The services' kinds, and when to read them again.
    recorded: (Kinds, Instant),
    pub routes: Arc<Mutex<Routes>>,
    gaps: Gaps,
    /// The problems and the warnings of the last review, which are not logged again.
    logged: BTreeSet<String>,
}

impl Upkeep {
    pub fn new(job: &Job, sql: PgConnection) -> Self {
        Self {
            sql,
            recorded: (Kinds::default(), Instant::now()),
            routes: Arc::default(),
            gaps: Gaps::new(job.again_after),
            logged: BTreeSet::new(),
        }
    }

    /// Keeps other followers out, and undoes what makes writes fail. `false` if one has the slot.
    ///
    /// At a follower's first start, it also refuses the new rules that do not fit.
    pub async fn claim(&mut self, job: &Job, slot: &Slot) -> Result<bool, Error> {
        let is_claimed = in_time(slot.claim(&mut self.sql)).await?;
        let published = slot.publication().read(&mut self.sql).await?;
        let unowned = slot.publication().problem(&mut self.sql).await?;
        if let Some(published) = &published
            && is_claimed
            && unowned.is_none()
        {
            slot.publication().mend(&mut self.sql, published).await?;
        }
        let mut problems = in_time(catalog::server_problems(&mut self.sql)).await?;
        problems.extend(in_time(slot.problem(&mut self.sql)).await?);
        problems.extend(unowned);
        if !job.has_started {
            let progress = published.map_or_else(Progress::none, |found| found.progress);
            problems.extend(new_problems(&self.resolve(job, slot).await?, &progress));
        }
        self.refuse(slot, problems).await.map(|()| is_claimed)
    }

    /// Creates what is missing, and evicts whatever the stream will not account for.
    pub async fn prepare(&mut self, job: &Job, slot: &Slot) -> Result<(), Error> {
        let publication = slot.publication();
        let mut plan = self.resolve(job, slot).await?;
        if publication.read(&mut self.sql).await?.is_none() {
            let tables = Vec::from_iter(plan.members().into_values());
            let problem = publication.create(&mut self.sql, &tables).await?;
            self.refuse(slot, Vec::from_iter(problem)).await?;
        }
        if !publication.guard(&mut self.sql).await? {
            tracing::warn!(slot = slot.name(), "{UNGUARDED}");
        }
        let mut published = self.publish(publication, &mut plan).await?;
        if !job.has_started {
            self.refuse(slot, new_problems(&plan, &published.progress))
                .await?;
        }
        slot.prepare(&mut self.sql, &mut published.progress, rule_ids(&plan))
            .await?;
        self.settle(job, slot, &plan, &published).await
    }

    pub async fn release(&mut self, slot: &Slot) -> Result<(), Error> {
        in_time(slot.release(&mut self.sql)).await
    }

    /// Gives up the claim first, so that a start which follows at once does not stand by.
    async fn refuse(&mut self, slot: &Slot, problems: Vec<String>) -> Result<(), Error> {
        if problems.is_empty() {
            return Ok(());
        }
        self.release(slot).await?;
        Err(Error::unfit(problems))
    }

    /// Ends only with an error, after which the slot has to be prepared again.
    pub async fn run(mut self, job: &Job, slot: &Slot) -> Result<Infallible, Error> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            sleep(pause).await;
            let began = Instant::now();
            self.review(job, slot).await?;
            pause = (began.elapsed() * 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }

    async fn review(&mut self, job: &Job, slot: &Slot) -> Result<(), Error> {
        in_time(catalog::refuse_to_be_synchronous(&mut self.sql)).await?;
        let sightings = self.routes.lock().sightings;
        let mut plan = self.resolve(job, slot).await?;
        let published = self.publish(slot.publication(), &mut plan).await?;
        if self.routes.lock().reviewed_sightings < sightings {
            let partitioned = plan.tables.iter().filter(|table| table.is_partitioned);
            partitioned.for_each(|table| self.gaps.reopen(table, &published));
        }
        self.settle(job, slot, &plan, &published).await?;
        self.routes.lock().reviewed_sightings = sightings;
        Ok(())
    }

    async fn resolve(&mut self, job: &Job, slot: &Slot) -> Result<Plan, Error> {
        if self.recorded.1 <= Instant::now() {
            self.recorded = (job.admin.kinds().await?, Instant::now() + KINDS_TTL);
        }
        Plan::resolve(&mut self.sql, &job.rules, &self.recorded.0, slot.name()).await
    }

    /// Gives the publication the plan's tables, and notes in the plan which ones it cannot have.
    async fn publish(
        &mut self,
        publication: Publication<'_>,
        plan: &mut Plan,
    ) -> Result<Published, Error> {
        // First, so that the rows of a table that is added here find their targets.
        self.routes.lock().update(plan);
        let sql = &mut self.sql;
        let before = publication.read(sql).await?.ok_or_else(replaced)?;
        if before.omits_generated {
            publication.mend(sql, &before).await?;
        }
        let wanted = plan.members();
        for (oid, member) in &before.members {
            if !wanted.contains_key(oid) {
                publication.remove(sql, &member.name).await?;
            }
        }
        for table in &mut plan.tables {
            let missing = table.unpublished(&before);
            for (index, name) in missing.iter().enumerate() {
                match publication.add(sql, name).await? {
                    Outcome::Done => continue,
                    Outcome::Overtaken => plan.warnings.push(format!(
                        "{} is locked, so its kinds are evicted whole until it can be published",
                        printable(name)
                    )),
                    Outcome::Forbidden => {
                        let problem = publication.ask_to_add(&missing[index..]);
                        table.problems.push(problem);
                    }
                }
                break;
            }
        }
        let after = publication.read(sql).await?.ok_or_else(replaced)?;
        for table in &mut plan.tables {
            table.has_unstreamed_changes |= !table.unpublished(&after).is_empty();
        }
        Ok(after)
    }

    async fn settle(
        &mut self,
        job: &Job,
        slot: &Slot,
        plan: &Plan,
        published: &Published,
    ) -> Result<(), Error> {
        self.log(slot, plan);
        let (sql, publication) = (&mut self.sql, slot.publication());
        published.progress.tables.as_ref().ok_or_else(replaced)?;
        let settled = self
            .gaps
            .close(sql, &job.cache, publication, plan, published);
        let progress = Progress {
            rules: Some(rule_ids(plan)),
            tables: Some(settled.await?),
        };
        if progress != published.progress {
            publication.try_to_save(sql, &progress).await?;
        }
        Ok(())
    }

    fn log(&mut self, slot: &Slot, plan: &Plan) {
        let (slot, problems) = (slot.name(), plan.problems());
        let is_new = |text: &&String| !self.logged.contains(*text);
        for problem in problems.iter().filter(is_new) {
            tracing::error!(slot, "a rule does not fit: {}", printable(problem));
        }
        for warning in plan.warnings.iter().filter(is_new) {
            tracing::warn!(slot, "{warning}");
        }
        self.logged = problems.into_iter().chain(plan.warnings.clone()).collect();
    }
}

fn rule_ids(plan: &Plan) -> BTreeSet<u64> {
    plan.tables.iter().map(|table| table.rule_id).collect()
}

/// The problems of the rules that no follower has started with. One table that has stopped fitting
/// must not stop the evictions of the others.
fn new_problems(plan: &Plan, progress: &Progress) -> Vec<String> {
    let is_new = |table: &&Table| !progress.has_followed(table.rule_id);
    let new = plan.tables.iter().filter(is_new);
    new.flat_map(|table| table.problems.clone()).collect()
}

fn replaced() -> Error {
    std::io::Error::other("the publication has been dropped or replaced").into()
}
