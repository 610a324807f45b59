//! One connection's worth of following: from the checks to the first error.

use std::collections::HashMap;
use std::convert::Infallible;
use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::extension::Heartbeat;
use futures_util::FutureExt;
use futures_util::future::select;
use parking_lot::Mutex;
use sqlx::{Executor, PgConnection};
use tokio::time::{Instant, timeout_at};

use super::evictions::Evictions;
use super::lag::Lag;
use super::ledger::{Batch, Ledger};
use super::pgoutput::{self, Column, Message, Value};
use super::routes::Routes;
use super::slot::Slot;
use super::upkeep::Upkeep;
use super::wire::{Event, Stream};
use super::{Error, Job, connect, in_time};

/// How long changes that keep arriving are gathered into one eviction.
const GATHER: Duration = Duration::from_millis(2);
const REPORT: Duration = Duration::from_millis(500);

pub(super) struct Session {
    upkeep: Upkeep,
    reader: Reader,
}

/// Turns the stream's rows into evictions.
struct Reader {
    sql: PgConnection,
    stream: Stream,
    routes: Arc<Mutex<Routes>>,
    columns: HashMap<u32, Vec<Column>>,
    /// Otherwise the stream is in the database's own encoding, which agrees with UTF-8 on ASCII.
    is_utf8: bool,
    /// The transaction that is arriving.
    open: Option<(u32, Evictions)>,
    batch: Batch,
    ledger: Ledger,
}

impl Session {
    /// `None` if another follower has the slot.
    pub async fn open(job: &Job, slot: &Slot, sql: PgConnection) -> Result<Option<Self>, Error> {
        let mut upkeep = Upkeep::new(job, sql);
        if !upkeep.claim(job, slot).await? {
            return Ok(None);
        }
        // First, so that a login that is refused leaves no slot behind.
        let mut stream = in_time(Stream::connect(&job.options, job.has_unconvertible_text)).await?;
        upkeep.prepare(job, slot).await?;
        let mut sql = connect(&job.options).await?;
        // This connection holds no lock, and is idle for as long as an eviction takes.
        in_time(sql.execute("SET idle_session_timeout = 0")).await?;
        // `SQL_ASCII` keeps the bytes that clients send, and sqlx sends UTF-8.
        let is_utf8 = sqlx::query_scalar(
            "SELECT current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')",
        );
        let is_utf8 = !job.has_unconvertible_text || in_time(is_utf8.fetch_one(&mut sql)).await?;
        in_time(stream.start(slot.name())).await?;
        upkeep.release(slot).await?;
        let reader = Reader {
            sql,
            stream,
            routes: upkeep.routes.clone(),
            columns: HashMap::new(),
            is_utf8,
            open: None,
            batch: Batch::default(),
            ledger: Ledger::new(job.again_after),
        };
        Ok(Some(Self { upkeep, reader }))
    }

    pub async fn follow(
        self,
        job: &Job,
        slot: &Slot,
        heartbeat: &Heartbeat,
    ) -> Result<Infallible, Error> {
        let (rows, upkeep) = (
            pin!(self.reader.run(job, slot, heartbeat)),
            pin!(self.upkeep.run(job, slot)),
        );
        select(rows, upkeep).await.factor_first().0
    }
}

impl Reader {
    async fn run(
        mut self,
        job: &Job,
        slot: &Slot,
        heartbeat: &Heartbeat,
    ) -> Result<Infallible, Error> {
        let (mut rows, mut confirmed, mut next_report) = (0, 0, Instant::now());
        let mut lag = Lag::default();
        loop {
            let wake = self
                .ledger
                .due()
                .map_or(next_report, |due| due.min(next_report));
            let mut next = timeout_at(wake, self.stream.next()).await.ok();
            let until = Instant::now() + GATHER;
            while let Some(event) = next.take() {
                rows += self.take_in(event?)?;
                if Instant::now() < until {
                    next = self.stream.next().now_or_never();
                }
            }
            let end = self.batch.end;
            self.ledger
                .evict(take(&mut self.batch), &mut self.sql, &job.cache)
                .await?;
            lag.reach(end);
            if self.ledger.due().is_some_and(|due| due <= Instant::now()) {
                self.ledger.repeat(&mut self.sql, &job.cache).await?;
            }
            if Instant::now() >= next_report {
                // Only the stream remembers a sighting for the next follower.
                if !self.routes.lock().awaits_review() {
                    confirmed = self.ledger.confirmed();
                }
                heartbeat.working(lag.measure(&mut self.sql).await?);
                in_time(self.stream.confirm(confirmed)).await?;
                next_report = Instant::now() + REPORT;
                metrics::counter!("cache_cdc_rows_total", "slot" => slot.name().to_owned())
                    .increment(take(&mut rows));
            }
            // A long transaction is read without ever waiting, and the upkeep needs its turns.
            tokio::task::yield_now().await;
        }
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
                self.routes.lock().sight(oid);
                self.columns.insert(oid, columns);
            }
            (
                Message::Row {
                    oid,
                    mut old,
                    mut new,
                },
                Some((_, evictions)),
            ) => {
                if !self.is_utf8 {
                    let values = old.iter_mut().chain(&mut new).flatten();
                    values.for_each(Value::keep_only_ascii);
                }
                let columns = self.columns.get(&oid).map_or(&[][..], Vec::as_slice);
                for target in self.routes.lock().targets(oid) {
                    evictions.add_row(target, columns, old.as_ref(), new.as_ref());
                }
                return Ok(1);
            }
            (Message::Truncate { oids }, Some((_, evictions))) => {
                let routes = self.routes.lock();
                for target in oids.iter().flat_map(|oid| routes.targets(*oid)) {
                    evictions.add_kind(&target.kind);
                }
            }
            (Message::Row { .. } | Message::Truncate { .. }, None) => {
                return Err(std::io::Error::other("a change came outside a transaction").into());
            }
            (Message::Other, _) => {}
        }
        Ok(0)
    }
}
