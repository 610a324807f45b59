//! A write-behind queue in Redis, under `shop:{behind:views}:2:`. No key of it has a TTL, so only the
//! `allkeys-` policies can drop one.
//!
//! Redis may lose its latest data at any time. Three rules keep each write exact all the same:
//!
//! 1. A push gives a write its *position*, which never changes. A batch is a range of positions with
//!    no gap in it, and its sequence is the last one. So sequences order writes as they were pushed,
//!    in whatever order the batches are flushed.
//! 2. Each process holds its writes until they are finished, and a copy of the *ledger*, which lists
//!    the batches and the finished ranges. It gives both back when Redis has lost them.
//! 3. A batch is flushed only once every living pusher has it in its copy. So a write that is given
//!    back returns to the batch that the store may have seen, under the same id. If the pusher is
//!    late with it, the batch is set aside until then.
//!
//! `lua/state.lua` lists the keys. The format has version 2, and a release refuses a later one. A queue
//! of format 1 is migrated when it is opened, and its batches keep their ids and sequences. Processes of
//! format 1 can go on pushing, though nobody holds their writes for them. They stop flushing until a
//! minute after the last process of format 2 has gone, and then flush only their own format.

mod ledger;
mod member;
#[cfg(feature = "admin")]
pub(super) mod operator;
mod server;

use std::sync::{Arc, Weak};
use std::time::Duration;

use ::redis::{FromRedisValue, ToRedisArgs};
use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, Notify};

use self::ledger::{HEADER, Ledger};
use self::member::{Member, next_page};
use super::SetAside;
use super::builder::Settings;
use super::loss::Losses;
use super::store::{Backlog, Claim, ClaimRequest, Outcome, SPLIT_PARTS, Work};
use crate::redis::connection::{Batcher, Link};
use crate::{Error, clock, worker};

/// Longer than a cached call waits: no body can answer instead, and a push that is given up has an
/// unknown outcome.
const PATIENCE: Duration = Duration::from_secs(5);
/// Longer than a process takes to find Redis again after a failover.
const MAX_LEASE: Duration = Duration::from_secs(10);

/// The reply to the operation `backlog`.
type Counts = (u64, u64, u64, u64, u64, bool);

pub(super) struct RedisStore {
    link: Arc<Link>,
    limit: Duration,
    member: Arc<Mutex<Member>>,
    pushes: Batcher<Vec<u8>, Result<bool, Error>>,
}

impl RedisStore {
    pub async fn open(
        link: Arc<Link>,
        namespace: &str,
        name: &str,
        settings: Settings,
        losses: Arc<Losses>,
    ) -> Result<Self, Error> {
        let limit = link.timeout.max(PATIENCE);
        // A drain must be able to outlast the lease of a process that has died.
        let lease = (settings.flush_timeout / 3).clamp(Duration::from_secs(1), MAX_LEASE);
        let mut member = Member::new(link.clone(), namespace, name, limit, lease, losses);
        let member = on_worker(async move { member.open().await.map(|()| member) }).await?;
        let (news, member) = (member.news.clone(), Arc::new(Mutex::new(member)));
        worker::spawn(keep_in_touch(Arc::downgrade(&member), news, settings));
        let pusher = member.clone();
        let push = move |writes| push_all(pusher.clone(), settings.capacity, writes);
        Ok(Self {
            link,
            limit,
            member,
            pushes: Batcher::one_at_a_time(push),
        })
    }

    /// Runs an operation on the cache's thread, where dropping this future does not interrupt it.
    /// `read` gets its reply, and the ledger as of that reply.
    async fn call<T: FromRedisValue + Send, U: Send + 'static>(
        &self,
        operation: &'static str,
        args: impl ToRedisArgs + Send + Sync + 'static,
        read: impl FnOnce(T, &Ledger) -> U + Send + 'static,
    ) -> Result<U, Error> {
        let member = self.member.clone();
        on_worker(async move {
            let mut member = member.lock().await;
            let reply = member.call(operation, args).await?;
            Ok(read(reply, &member.ledger))
        })
        .await
    }

    pub async fn push(&self, write: &[u8]) -> Result<bool, Error> {
        // The limit covers this push's own operation, and the one before it.
        let limit = self.limit * 2;
        let reply = worker::timeout(limit, self.pushes.ask(write.to_vec())).await;
        // Without a reply, there was no place in the line for Redis.
        let reply = reply.map_err(|_| self.link.silence(limit))?;
        reply.unwrap_or(Ok(false))
    }

    pub async fn claim(&self, request: ClaimRequest) -> Result<Work, Error> {
        #[rustfmt::skip]
        type Fields = (u64, String, u64, u32, bool, u64, usize, usize, bool, Vec<Vec<u8>>);
        let ripe = (millis(request.age), request.count, request.bytes);
        let args = (millis(request.turn), ripe, request.read_count);
        let read = |reply: (String, Option<Fields>), _: &Ledger| reply;
        let (kind, fields) = self.call("claim", args, read).await?;
        let claim = fields.map(|fields| Claim {
            turn: fields.0,
            id: fields.1,
            sequence: fields.2,
            attempt: fields.3,
            was_abandoned: fields.4,
            age: Duration::from_millis(fields.5),
            aside: fields.6,
            aside_bytes: fields.7,
            is_incomplete: fields.8,
            writes: without_headers(fields.9),
        });
        Ok(match (&*kind, claim) {
            ("batch", Some(claim)) => Work::Batch(claim),
            ("unsealed", Some(claim)) => Work::Unsealed(claim),
            ("unconfirmed", _) => Work::Unconfirmed,
            ("busy", _) => Work::Busy,
            _ => Work::Idle,
        })
    }

    pub async fn settle(&self, turn: u64, outcome: Outcome) -> Result<(), Error> {
        let rest = match outcome {
            Outcome::Seal { count, status } => ("seal", count, status.name()).to_redis_args(),
            Outcome::Flushed => "flushed".to_redis_args(),
            Outcome::Retry { pause, counts } => ("retry", millis(pause), counts).to_redis_args(),
            Outcome::Split => ("split", SPLIT_PARTS).to_redis_args(),
            Outcome::SetAside(status) => ("aside", status.name()).to_redis_args(),
        };
        self.call("settle", (turn, rest), |(), _| ()).await
    }

    pub async fn backlog(&self, mark: Option<u64>) -> Result<Backlog, Error> {
        let read = |(mark, due, count, age, _, is_recovering): Counts, _: &Ledger| Backlog {
            mark,
            due,
            count,
            age: Duration::from_millis(age),
            is_recovering,
        };
        self.call("backlog", mark.unwrap_or(0), read).await
    }

    pub async fn set_aside(&self) -> Result<Vec<SetAside>, Error> {
        let read = |(.., now, _): Counts, ledger: &Ledger| {
            Vec::from_iter(ledger.set_aside().map(|batch| batch.as_set_aside(now)))
        };
        self.call("backlog", 0, read).await
    }

    pub async fn read(&self, id: &str) -> Result<Vec<Vec<u8>>, Error> {
        let read = |writes, _: &Ledger| without_headers(writes);
        self.call("read", self.locate(id).await?, read).await
    }

    pub async fn release(&self, id: &str, is_wanted: bool) -> Result<bool, Error> {
        let args = (self.locate(id).await?, is_wanted);
        self.call("release", args, |was_aside, _| was_aside).await
    }

    /// The first position of the batch with this id, or 0, and the id.
    async fn locate(&self, id: &str) -> Result<(u64, String), Error> {
        let id = id.to_owned();
        let find = |(), ledger: &Ledger| {
            let is_batch = |entry: &&ledger::Entry| entry.id == id && entry.status.is_some();
            let batch = ledger.entries().find(is_batch);
            (batch.map_or(0, |batch| batch.first), id)
        };
        self.call("sync", None::<u8>, find).await
    }

    /// Makes sure that Redis has this process's writes, and tells flushers not to wait for it.
    pub async fn leave(&self) -> Result<(), Error> {
        let member = self.member.clone();
        on_worker(async move {
            let mut member = member.lock().await;
            let mut synced = Ok(());
            if member.ledger.held_count() > 0 {
                synced = member.call("sync", None::<u8>).await;
            }
            member.lease = Duration::ZERO;
            if synced.is_ok() && member.ledger.last_pushed > 0 {
                // If this fails, the lease runs out by itself.
                let _ = member.call::<()>("sync", None::<u8>).await;
            }
            synced
        })
        .await
    }
}

/// The box keeps the task's type out of the caller's future, where it would be too deep for the
/// compiler to prove `Send` within its default recursion limit.
fn on_worker<T: Send + 'static>(
    task: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> BoxFuture<'static, Result<T, Error>> {
    Box::pin(worker::run(task))
}

/// Answers each write with whether it fitted.
async fn push_all(
    member: Arc<Mutex<Member>>,
    capacity: usize,
    writes: Vec<Vec<u8>>,
) -> Vec<Option<Result<bool, Error>>> {
    let mut member = member.lock().await;
    let mut replies = Vec::with_capacity(writes.len());
    let mut writes = writes.into_iter();
    while writes.len() > 0 {
        let mut page = next_page(&mut writes);
        let count = page.len();
        let pushed = member.call("push", (capacity, &page)).await;
        let taken = pushed.map(|(first, taken, pushed_at)| {
            page.truncate(taken);
            member.ledger.hold(first, pushed_at, page);
            taken
        });
        replies.extend((0..count).map(|index| Some(taken.clone().map(|taken| index < taken))));
    }
    replies
}

/// Renews the lease and confirms the ledger's changes, until the process leaves the queue. Flushers
/// wait for those confirmations, and one change tends to follow another, so it asks sooner after one.
async fn keep_in_touch(member: Weak<Mutex<Member>>, news: Arc<Notify>, settings: Settings) {
    let mut pause = settings.poll();
    loop {
        let has_news = worker::timeout(pause, news.notified()).await.is_ok();
        let Some(member) = member.upgrade() else {
            return;
        };
        let mut member = member.lock().await;
        if member.lease.is_zero() {
            return;
        }
        let is_pusher = member.ledger.last_pushed > 0;
        let is_quiet = clock::until(member.synced_at + pause).is_zero();
        if is_quiet || (is_pusher && member.confirmed != member.ledger.revision) {
            // The link reports an outage, and each caller gets the error of its own operation.
            let _ = member.call::<()>("sync", None::<u8>).await;
        }
        pause = match has_news && is_pusher {
            true => Duration::from_millis(2),
            false => (pause * 2).min(settings.poll()),
        };
    }
}

fn without_headers(mut writes: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    for write in &mut writes {
        write.drain(..HEADER.min(write.len()));
    }
    writes
}

fn millis(span: Duration) -> u64 {
    span.as_millis() as u64
}
