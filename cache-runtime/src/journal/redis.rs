//! A journal as a stream. It is named like an entry and listed in its clusters' sets, so that the drain
//! deletes it. Stream ids follow the clock, so a cursor stays good when the stream is deleted and begun anew.

use std::sync::Arc;
use std::time::Duration;

use ::redis::RedisResult;

use crate::cluster::TagList;
use crate::redis::connection::{Connection, Request};
use crate::redis::has_set;
use crate::redis::store::RedisStore;
use crate::validity::{Epoch, Position, Stamp};
use crate::{Targets, worker};

const PAGE: usize = 256;

crate::redis::connection::scripts! {
    APPEND = "" + "lua/append";
    READ = "#!lua flags=no-writes\n" + "../redis/connection/clock" + "lua/read";
}

/// Id, age in milliseconds, epoch, position and record.
type Row = (String, u64, u64, u64, Vec<u8>);

pub(crate) struct Page(Vec<Row>);

pub(crate) struct Line<'a> {
    pub age: Duration,
    pub stamp: Stamp,
    pub bytes: &'a [u8],
}

impl Page {
    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.0
            .iter()
            .map(|&(_, age, epoch, position, ref bytes)| Line {
                age: Duration::from_millis(age),
                stamp: Stamp {
                    epoch: Epoch(epoch),
                    position: Position(position),
                },
                bytes,
            })
    }

    pub fn last_id(&self) -> Option<String> {
        self.0.last().map(|row| row.0.clone())
    }

    pub fn is_last(&self) -> bool {
        self.0.len() < PAGE
    }
}

impl RedisStore {
    pub async fn read_journal(
        &self,
        id: [u8; 32],
        targets: &Targets,
        after: Option<&str>,
    ) -> Option<Page> {
        let start = after.map_or("-".into(), |id| format!("({id}"));
        self.send_one(Read {
            journal: self.journal_key(id, targets),
            start,
        })
        .await
        .map(Page)
    }

    pub async fn append_to_journal(
        &self,
        id: [u8; 32],
        targets: &Targets,
        capacity: usize,
        ttl: Duration,
        stamp: Stamp,
        record: &[u8],
    ) {
        let journal = self.journal_key(id, targets);
        let life = ttl.as_millis().max(1) as u64;
        let append = Append {
            journal: journal.clone(),
            capacity,
            life,
            stamp,
            record: record.into(),
        };
        if self.send_one(append).await.is_some() {
            self.enlist(journal, TagList::new(&targets.tags), life);
        }
    }

    fn journal_key(&self, id: [u8; 32], targets: &Targets) -> Arc<str> {
        let hash = u64::from_le_bytes(std::array::from_fn(|i| id[i]));
        self.keys.entry(
            targets.iter().find(|tag| has_set(tag.as_str())),
            "@journal",
            hash,
        )
    }

    async fn send_one<R: Request>(&self, request: R) -> Option<R::Reply> {
        let link = self.link.is_up().then(|| self.link.clone())?;
        worker::spawn(async move { link.send_all(&[request]).await.pop()? })
            .await
            .ok()?
    }
}

struct Read {
    journal: Arc<str>,
    start: String,
}

struct Append {
    journal: Arc<str>,
    capacity: usize,
    /// In milliseconds.
    life: u64,
    stamp: Stamp,
    record: Vec<u8>,
}

impl Request for Read {
    type Reply = Vec<Row>;

    fn key(&self) -> &str {
        &self.journal
    }

    async fn send(
        mut connection: Connection,
        _: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<Vec<Row>>> {
        let mut pages = Vec::new();
        for read in all {
            pages.push(
                connection
                    .eval(&READ, &[read.key()], (&read.start, PAGE))
                    .await?,
            );
        }
        Ok(pages)
    }
}

impl Request for Append {
    type Reply = ();

    fn key(&self) -> &str {
        &self.journal
    }

    async fn send(mut connection: Connection, _: &str, all: &[&Self]) -> RedisResult<Vec<()>> {
        for Append {
            journal,
            capacity,
            life,
            stamp,
            record,
        } in all
        {
            connection
                .eval::<()>(
                    &APPEND,
                    &[&**journal],
                    (capacity, life, stamp.epoch.0, stamp.position.0, record),
                )
                .await?;
        }
        Ok(vec![(); all.len()])
    }
}
