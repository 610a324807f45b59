//! This process as a member of a queue in Redis. It sends one operation at a time, and each reply
//! brings its copy of the ledger up to date.
//!
//! Redis records the serial number of a member's last operation. If it has an earlier one than it
//! has answered, it has lost data, and the member restores the queue before anything else.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ::redis::{FromRedisValue, ToRedisArgs, Value};
use tokio::sync::Notify;

use super::ledger::Ledger;
use super::{millis, server};
use crate::redis::connection::{Connection, Effort, Link, Script};
use crate::write_behind::loss::Losses;
use crate::{Error, Tag, clock, random};

/// The most that one operation carries. A single write may exceed the bytes.
const PAGE_COUNT: usize = 1000;
const PAGE_BYTES: usize = 1 << 20;

macro_rules! script {
    ($shebang:literal $(, $file:literal)+) => {
        LazyLock::new(|| {
            Script::new(concat!(
                $shebang,
                include_str!("../../redis/connection/clock.lua"),
                include_str!("lua/state.lua"),
                include_str!("lua/ledger.lua"),
                include_str!("lua/migrate.lua"),
                include_str!("lua/members.lua"),
                $(include_str!($file),)+
                "return run()",
            ).into())
        })
    };
}

/// A full Redis refuses pushes. It must run everything else, since flushing is what makes room.
static PUSH: LazyLock<Script> = script!("#!lua\n", "lua/push.lua");
static OTHERS: LazyLock<Script> = script!(
    "#!lua flags=allow-oom\n",
    "lua/flush.lua",
    "lua/restore.lua"
);

/// The reply that `lua/members.lua` describes.
type Reply<T> = (u64, u64, u64, u64, bool, Vec<String>, Option<Vec<u64>>, T);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Redis has not been reached yet.
    Unchecked,
    /// This process has yet to read the whole ledger.
    Joining,
    /// Redis has lost data that this process has yet to give back.
    Restoring,
    Joined,
}

pub(super) struct Member {
    link: Arc<Link>,
    queue: String,
    keys: Vec<String>,
    limit: Duration,
    /// It has 52 bits, so that Lua holds it exactly.
    id: u64,
    /// For how long flushes wait for this process when it is silent.
    pub lease: Duration,
    phase: Phase,
    serial: u64,
    answered: u64,
    /// The link's generation at the last answer.
    connection: Option<u64>,
    pub ledger: Ledger,
    /// The last revision of the ledger that Redis knows this process to have.
    pub confirmed: u64,
    /// Notified when the ledger has moved past that revision.
    pub news: Arc<Notify>,
    next_position: u64,
    /// The processes that push, as `lua/members.lua` lists them, and when Redis last sent them.
    roster: Vec<u64>,
    pub synced_at: clock::Instant,
    /// Redis's count of lost writes, which itself can go back.
    lost_in_redis: u64,
    losses: Arc<Losses>,
}

impl Member {
    pub fn new(
        link: Arc<Link>,
        namespace: &str,
        queue: &str,
        limit: Duration,
        lease: Duration,
        losses: Arc<Losses>,
    ) -> Self {
        Self {
            link,
            queue: queue.into(),
            keys: keys_of(namespace, queue),
            limit,
            id: (random::id() >> 12).max(1),
            lease,
            phase: Phase::Unchecked,
            serial: 0,
            answered: 0,
            connection: None,
            ledger: Ledger::default(),
            confirmed: 0,
            news: Arc::default(),
            next_position: 0,
            roster: Vec::new(),
            synced_at: clock::Instant::default(),
            lost_in_redis: u64::MAX,
            losses,
        }
    }

    /// Joins the queue if Redis can be reached at once. Otherwise the first operation that does, joins.
    pub async fn open(&mut self) -> Result<(), Error> {
        let joined = async {
            self.check(Effort::Light, self.link.timeout).await?;
            self.join().await
        };
        match joined.await {
            Err(Error::Unreachable(_)) => Ok(()),
            other => other,
        }
    }

    /// Runs an operation of the scripts, on a queue that has all that this process knows.
    pub async fn call<T: FromRedisValue>(
        &mut self,
        operation: &str,
        args: impl ToRedisArgs + Sync,
    ) -> Result<T, Error> {
        loop {
            self.join().await?;
            if let Some(reply) = self.send(operation, &args).await? {
                return Ok(reply);
            }
        }
    }

    async fn check(&mut self, effort: Effort, limit: Duration) -> Result<(), Error> {
        server::check(&self.link, effort, limit, &self.queue).await?;
        self.phase = Phase::Joining;
        Ok(())
    }

    async fn join(&mut self) -> Result<(), Error> {
        loop {
            match self.phase {
                Phase::Unchecked => self.check(Effort::Persistent, self.limit).await?,
                Phase::Restoring => self.restore().await?,
                Phase::Joining => {
                    if self.tell("sync", None::<u8>).await? {
                        self.phase = Phase::Joined;
                    }
                }
                Phase::Joined => return Ok(()),
            }
        }
    }

    /// Leaves the phase as it is if Redis loses data again meanwhile.
    async fn restore(&mut self) -> Result<(), Error> {
        (self.answered, self.ledger.revision) = (0, 0);
        self.ledger.restored = self.ledger.last_pushed;
        let roster = (self.next_position, self.roster.clone());
        if !self.tell("restore_roster", roster).await? {
            return Ok(());
        }
        let entries = Vec::from_iter(self.ledger.entries().map(|entry| entry.text.clone()));
        for page in entries.chunks(PAGE_COUNT) {
            if !self.tell("restore_ledger", page).await? {
                return Ok(());
            }
        }
        let mut from = 0;
        loop {
            let mut held = self.ledger.held_from(from).map(|(position, write)| {
                from = position + 1;
                write
            });
            let page = next_page(&mut held);
            drop(held);
            if page.is_empty() {
                break;
            }
            if !self.tell("restore_writes", page).await? {
                return Ok(());
            }
        }
        self.phase = Phase::Joining;
        Ok(())
    }

    /// Sends an operation that has no reply. Returns false if Redis has lost data.
    async fn tell(
        &mut self,
        operation: &str,
        args: impl ToRedisArgs + Sync,
    ) -> Result<bool, Error> {
        Ok(self.send::<()>(operation, &args).await?.is_some())
    }

    /// Returns `None` if Redis has lost data, and so has not run the operation.
    async fn send<T: FromRedisValue>(
        &mut self,
        operation: &str,
        args: &(impl ToRedisArgs + Sync),
    ) -> Result<Option<T>, Error> {
        self.serial += 1;
        let reply = loop {
            match self.eval(operation, args).await? {
                // Each run migrates a part of a queue of the earlier format.
                (Value::Int(_), _) => {}
                (Value::Nil, _) => {
                    let (queue, writes) = (&self.queue, self.ledger.held_count());
                    tracing::warn!(
                        ?queue,
                        writes,
                        "Redis has lost data; this process restores its part of the write-behind queue"
                    );
                    self.phase = Phase::Restoring;
                    return Ok(None);
                }
                (reply, connection) => {
                    self.connection = Some(connection);
                    break reply;
                }
            }
        };
        let (revision, next, lost_before, lost, is_whole, entries, roster, reply) =
            Reply::<T>::from_redis_value(reply).map_err(|_| {
                // The parser's own message would quote the writes.
                Error::Refused("a write-behind queue holds data that no release wrote".into())
            })?;
        self.answered = self.serial;
        self.next_position = self.next_position.max(next);
        (self.losses).record(lost.saturating_sub(self.lost_in_redis.min(lost_before)));
        self.lost_in_redis = lost;
        if let Some(roster) = roster {
            (self.roster, self.synced_at) = (roster, clock::precise());
        }
        if self.phase != Phase::Restoring {
            self.confirmed = self.ledger.revision;
            (self.losses).record(self.ledger.update(revision, is_whole, entries));
            if revision != self.confirmed {
                self.news.notify_one();
            }
        }
        Ok(Some(reply))
    }

    /// Returns the reply, and the generation of the connection that brought it.
    async fn eval(
        &self,
        operation: &str,
        args: &(impl ToRedisArgs + Sync),
    ) -> Result<(Value, u64), Error> {
        let script: &Script = if operation == "push" { &PUSH } else { &OTHERS };
        let ledger = &self.ledger;
        let serials = (self.id, self.serial, self.answered, ledger.revision);
        let row = (millis(self.lease), ledger.last_pushed, ledger.held_count());
        let send = |mut connection: Connection| {
            let current = self.link.generation();
            let is_new_connection = self.connection != Some(current);
            let flags = (is_new_connection, self.phase == Phase::Restoring);
            let args = (operation, serials, row, flags, args);
            async move { Ok((connection.eval(script, &self.keys, &args).await?, current)) }
        };
        self.link.run(Effort::Persistent, self.limit, send).await
    }
}

/// The `KEYS` of every script, which `lua/state.lua` describes.
pub(super) fn keys_of(namespace: &str, queue: &str) -> Vec<String> {
    let tag = Tag::cluster("behind", [queue]);
    let parts = "2:state 2:writes 2:ledger 2:changes 2:due 2:members state writes batches records";
    let key = |part| format!("{namespace}:{{{tag}}}:{part}");
    parts.split(' ').map(key).collect()
}

/// Takes as many writes as one operation carries.
pub(super) fn next_page(writes: &mut impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < PAGE_COUNT
        && bytes < PAGE_BYTES
        && let Some(write) = writes.next()
    {
        bytes += write.len();
        page.push(write);
    }
    page
}
