//! Keeping large records out of the `MGET`s that other calls wait for.
//!
//! `MGET` has no limit on its reply, so a function uses it only while all its records have been small.
//! Any other function reads through a script that leaves large records out. Those then come one to a
//! command, over a connection of their own.

use std::sync::Arc;

use ::redis::{RedisResult, Value};
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::entries::Get;
use super::scripts;
use crate::redis::connection::{Batcher, Connection, Link, Request};
use crate::worker;

/// The most bytes of a record that travels with others.
pub(super) const SMALL: usize = 128 << 10;
/// The most bytes of large records that are on their way at once, unless one alone has more.
const IN_FLIGHT: usize = 16 << 20;

/// `None` if Redis did not answer, and `Some(None)` if the key is missing.
type Answer = Option<Option<Bytes>>;
type Read = BoxFuture<'static, Answer>;

pub(super) struct LargeRecords {
    main: Arc<Link>,
    small_reads: Batcher<GetIfSmall, Contents>,
    /// The link for large records, and the main link's generation when it was made.
    link: Mutex<Option<(u64, Arc<Link>)>>,
    /// Has a permit for each byte of `IN_FLIGHT`.
    room: Arc<Semaphore>,
    /// The reads that callers are waiting for, so that those of one key share one.
    reads: Mutex<HashMap<Arc<str>, WeakShared<Read>>>,
}

impl LargeRecords {
    pub fn new(main: &Arc<Link>) -> Self {
        Self {
            main: main.clone(),
            small_reads: main.batcher(),
            link: Mutex::default(),
            room: Arc::new(Semaphore::new(IN_FLIGHT)),
            reads: Mutex::default(),
        }
    }

    /// Reads a record of any size. Here and below, `largest` is the size of its function's largest.
    pub async fn get(&self, key: Arc<str>, largest: usize) -> Answer {
        self.main.is_up().then_some(())?;
        let contents = self.small_reads.ask(GetIfSmall(key.clone())).await?;
        self.complete(contents, key, largest).await
    }

    /// Reads the record if a script has left it out.
    pub async fn complete(&self, contents: Contents, key: Arc<str>, largest: usize) -> Answer {
        match contents {
            Contents::Missing => Some(None),
            Contents::Small(bytes) => Some(Some(bytes)),
            Contents::Large => self.join_or_start(key, largest).await,
        }
    }

    fn join_or_start(&self, key: Arc<str>, largest: usize) -> Shared<Read> {
        let mut reads = self.reads.lock();
        reads.retain(|_, read| read.upgrade().is_some_and(|read| read.peek().is_none()));
        if let Some(read) = reads.get(&key).and_then(WeakShared::upgrade) {
            return read;
        }
        let read = self.read(key.clone(), largest).shared();
        reads.extend(read.downgrade().map(|read| (key, read)));
        read
    }

    /// The wait for room is in the callers' tasks, so nothing is read for those who have left.
    fn read(&self, key: Arc<str>, largest: usize) -> Read {
        let size = match largest {
            ..=SMALL => IN_FLIGHT,
            known => known.min(IN_FLIGHT),
        };
        let (room, link) = (self.room.clone(), self.link());
        Box::pin(async move {
            let permit = room.acquire_many_owned(size as u32).await.ok()?;
            let read = worker::spawn(async move {
                let _permit = permit;
                link.send_all(&[Get(key)]).await.pop()?
            });
            read.await.ok()?
        })
    }

    /// After a failover the main link reconnects, and this one must not stay behind.
    fn link(&self) -> Arc<Link> {
        let (main, generation) = (&self.main, self.main.generation());
        let mut link = self.link.lock();
        link.take_if(|(made_at, _)| *made_at != generation);
        let new = || Link::new(main.endpoint.clone(), &main.channel, main.timeout);
        let (_, link) = link.get_or_insert_with(|| (generation, Arc::new(new())));
        link.clone()
    }
}

struct GetIfSmall(Arc<str>);

/// What a script has found at an entry's key.
#[derive(Default)]
pub(super) enum Contents {
    #[default]
    Missing,
    Small(Bytes),
    Large,
}

impl From<Value> for Contents {
    fn from(value: Value) -> Self {
        match value {
            Value::BulkString(bytes) => Self::Small(bytes.into()),
            Value::Int(_) => Self::Large,
            _ => Self::Missing,
        }
    }
}

impl Request for GetIfSmall {
    type Reply = Contents;

    fn key(&self) -> &str {
        &self.0
    }

    async fn send(
        mut connection: Connection,
        _: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<Contents>> {
        let values: Vec<Value> = connection
            .eval(&scripts::GET_SMALL, &Self::keys(all), SMALL)
            .await?;
        Ok(values.into_iter().map(Contents::from).collect())
    }
}
