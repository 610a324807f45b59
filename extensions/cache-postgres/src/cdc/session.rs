//! One connection's worth of following: from the checks to the first error.

use std::collections::HashMap;
use std::mem::take;
use std::time::Duration;

use futures_util::FutureExt;
use sqlx::PgConnection;
use tokio::time::{Instant, timeout_at};

use super::evictions::Evictions;
use super::ledger::{Batch, Ledger};
use super::pgoutput::{self, Column, Message};
use super::plan::Plan;
use super::slot::{Repeat, Slot};
use super::wire::{APPLICATION, Event, Stream};
use super::{Error, Job, in_time};

/// How long changes that keep arriving are gathered into one eviction.
const GATHER: Duration = Duration::from_millis(2);
const REPORT: Duration = Duration::from_millis(500);
/// The stream does not say when a table is dropped, replaced or given a partition.
const REVIEW: Duration = Duration::from_secs(5);

pub(super) struct Session {
    sql: PgConnection,
    stream: Stream,
    plan: Plan,
    columns: HashMap<u32, Vec<Column>>,
    /// The transaction that is arriving.
    open: Option<(u32, Evictions)>,
    batch: Batch,
    ledger: Ledger,
    repeat: Option<Repeat>,
    next_report: Instant,
    next_review: Instant,
    problems: Vec<String>,
    is_outdated: bool,
}

impl Session {
    /// `None` if another follower has the slot.
    pub async fn open(
        job: &mut Job,
        slot: &Slot,
        mut sql: PgConnection,
    ) -> Result<Option<Self>, Error> {
        in_time(refuse_to_be_synchronous(&mut sql)).await?;
        let (plan, problems) = in_time(Plan::resolve(&mut sql, &job.rules, slot.name())).await?;
        // Later, one table that no longer fits must not stop the evictions of the others.
        if !job.has_started && !problems.is_empty() {
            return Err(Error::Unfit(problems));
        }
        job.has_started = true;
        if !in_time(slot.claim(&mut sql)).await? {
            return Ok(None);
        }
        // First, so that a login that is refused leaves no slot behind.
        let mut stream = in_time(Stream::connect(&job.options)).await?;
        let repeat = slot
            .prepare(&mut sql, &plan, &job.cache, job.again_after)
            .await?;
        in_time(stream.start(slot.name())).await?;
        in_time(slot.release(&mut sql)).await?;
        let now = Instant::now();
        Ok(Some(Self {
            sql,
            stream,
            plan,
            columns: HashMap::new(),
            open: None,
            batch: Batch::default(),
            ledger: Ledger::new(job.again_after),
            repeat,
            next_report: now,
            next_review: now + REVIEW,
            problems: Vec::new(),
            is_outdated: false,
        }))
    }

    /// Ends well when the tables have changed, and the slot has to be prepared again.
    pub async fn follow(mut self, job: &Job, slot: &Slot) -> Result<(), Error> {
        let mut rows = 0;
        while !self.is_outdated {
            let wake = self
                .ledger
                .due()
                .map_or(self.next_report, |due| due.min(self.next_report));
            let mut next = timeout_at(wake, self.stream.next()).await.ok();
            let until = Instant::now() + GATHER;
            while let Some(event) = next.take() {
                rows += self.take_in(event?)?;
                if Instant::now() < until {
                    next = self.stream.next().now_or_never();
                }
            }
            // Before the batch, so that a new partition's rows are read again with its rules.
            if Instant::now() >= self.next_review {
                in_time(self.review(job, slot)).await?;
                if self.is_outdated {
                    break;
                }
            }
            self.ledger
                .evict(take(&mut self.batch), &mut self.sql, &job.cache)
                .await?;
            if self.ledger.due().is_some_and(|due| due <= Instant::now()) {
                self.ledger.repeat(&mut self.sql, &job.cache).await?;
            }
            if let Some(repeat) = self.repeat.take_if(|repeat| repeat.due <= Instant::now()) {
                slot.repeat(&mut self.sql, repeat, &job.cache).await?;
            }
            if Instant::now() >= self.next_report {
                in_time(self.stream.confirm(self.ledger.confirmed())).await?;
                self.next_report = Instant::now() + REPORT;
                metrics::counter!("cache_cdc_rows_total", "slot" => slot.name().to_owned())
                    .increment(take(&mut rows));
            }
            // A long transaction is read without ever waiting.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    /// Returns the number of rows.
    fn take_in(&mut self, event: Event) -> Result<u64, Error> {
        let data = match event {
            Event::Data(data) => data,
            // All that committed before `sent` has arrived, so other tables' WAL can go.
            Event::Alive { sent } => {
                if self.open.is_none() {
                    self.batch.end = self.batch.end.max(sent);
                }
                return Ok(0);
            }
        };
        match (pgoutput::parse(&data)?, &mut self.open) {
            (Message::Begin { xid }, open) => *open = Some((xid, Evictions::default())),
            (Message::Commit { end }, open) => {
                if let Some((xid, evictions)) = open.take() {
                    self.batch.evictions.merge(evictions);
                    self.batch.xids.push(xid);
                }
                self.batch.end = self.batch.end.max(end);
            }
            (Message::Relation { oid, columns }, _) => {
                let is_new = self.columns.insert(oid, columns).is_none();
                if is_new && !self.plan.targets.contains_key(&oid) {
                    self.next_review = Instant::now();
                }
            }
            (Message::Row { oid, old, new }, Some((_, evictions))) => {
                match (self.plan.targets.get(&oid), self.columns.get(&oid)) {
                    (Some(targets), Some(columns)) => {
                        for target in targets {
                            evictions.add_row(target, columns, old.as_ref(), new.as_ref());
                        }
                    }
                    _ => add_kinds(&self.plan, oid, evictions),
                }
                return Ok(1);
            }
            (Message::Truncate { oids }, Some((_, evictions))) => {
                for oid in oids {
                    add_kinds(&self.plan, oid, evictions);
                }
            }
            (Message::Row { .. } | Message::Truncate { .. }, None) => {
                return Err(std::io::Error::other("a change came outside a transaction").into());
            }
            (Message::Other, _) => {}
        }
        Ok(0)
    }

    async fn review(&mut self, job: &Job, slot: &Slot) -> Result<(), Error> {
        refuse_to_be_synchronous(&mut self.sql).await?;
        let (plan, problems) = Plan::resolve(&mut self.sql, &job.rules, slot.name()).await?;
        let is_published = slot.publication(&mut self.sql, &plan).await?.is_some();
        self.is_outdated = plan != self.plan || !is_published;
        if !problems.is_empty() && problems != self.problems {
            tracing::error!(
                slot = slot.name(),
                ?problems,
                "the tables no longer fit the rules"
            );
        }
        self.problems = problems;
        self.next_review = Instant::now() + REVIEW;
        Ok(())
    }
}

/// A table that the plan lacks is a partition, or a child, that has since been dropped.
fn add_kinds(plan: &Plan, oid: u32, evictions: &mut Evictions) {
    match plan.targets.get(&oid) {
        Some(targets) => targets
            .iter()
            .for_each(|target| evictions.add_kind(&target.kind)),
        None => plan.kinds.iter().for_each(|kind| evictions.add_kind(kind)),
    }
}

/// Postgres takes any replication client whose name matches for a standby that has the data.
async fn refuse_to_be_synchronous(sql: &mut PgConnection) -> Result<(), Error> {
    let setting = sqlx::query_scalar("SELECT current_setting('synchronous_standby_names')");
    let names: String = setting.fetch_one(sql).await?;
    match names.contains('*') || names.contains(APPLICATION) {
        true => Err(Error::Synchronous),
        false => Ok(()),
    }
}
