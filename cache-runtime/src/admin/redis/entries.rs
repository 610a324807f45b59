//! Finding, describing and deleting entries.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ::redis::RedisResult;
use futures_util::future::try_join_all;

use super::{CHECK, DESCRIBE, Inspector, command};
use crate::backend::{Facts, Record};
use crate::cluster::TagList;
use crate::observe::Total;
use crate::redis::connection::{Connection, Primary};
use crate::validity::Verdict;
use crate::{Error, worker};

/// Keys in one command, or commands on their way at once.
const BATCH: usize = 256;

/// A valid entry, without its value.
pub(crate) struct Described {
    pub key: String,
    pub facts: Facts,
    pub digest: [u8; 32],
    pub tags: TagList,
    pub bytes: u64,
}

/// A scan of every primary in turn.
pub(crate) struct Scanner<'a> {
    inspector: &'a Inspector,
    pattern: String,
    primaries: Vec<Primary>,
    cursor: u64,
}

impl Inspector {
    /// The keys of one page of a cluster's set. It counts from the end where entries are added, so
    /// that changes between pages repeat members and do not skip them.
    pub async fn members(&self, cluster: &str, page: usize) -> Result<Vec<String>, Error> {
        let range = (page * BATCH, (page + 1) * BATCH - 1, "REV");
        let command = command("ZRANGE", (self.keys().set(cluster), range));
        let members: Vec<String> = self.query(command).await?;
        let key = |member: &String| self.keys().entry_of_member(cluster, member);
        Ok(members.iter().map(key).collect())
    }

    pub async fn has_members(&self, cluster: &str) -> Result<bool, Error> {
        let set = self.keys().set(cluster);
        self.query(command("EXISTS", set)).await
    }

    /// Leaves out the keys that are gone, evicted, or not entries.
    pub async fn describe(&self, keys: &[String]) -> Result<Vec<Described>, Error> {
        let mut found = Vec::new();
        for batch in keys.chunks(BATCH) {
            let owned = batch.to_vec();
            let replies = self.run(move |connection| {
                let describe = |key| describe(connection.clone(), key);
                try_join_all(owned.iter().cloned().map(describe).collect::<Vec<_>>())
            });
            found.extend(replies.await?.into_iter().flatten());
        }
        let checks = Vec::from_iter(found.iter().map(|entry| entry.tags.clone()));
        let control = self.control.clone();
        let standings = worker::run(async move {
            // Nothing else closes it after a refusal.
            control.link.close_breaker();
            let standings = control.check(&CHECK, &checks).await;
            standings.ok_or_else(|| control.link.last_error())
        });
        let mut standings = standings.await?.into_iter();
        found.retain(|entry| {
            let verdict = standings
                .next()
                .map(|standing| standing.judge(entry.facts.stamp));
            matches!(verdict, Some(Ok(Verdict::Valid(_))))
        });
        Ok(found)
    }

    pub async fn scan(&self, pattern: String) -> Result<Scanner<'_>, Error> {
        let primaries = self.primaries().await?;
        self.observer.add(Total::Scans, 1);
        Ok(Scanner {
            inspector: self,
            pattern,
            primaries,
            cursor: 0,
        })
    }

    /// The first few hundred keys that match. With a `limit`, it stops after that time.
    pub async fn scan_for(
        &self,
        pattern: String,
        limit: Option<Duration>,
    ) -> Result<BTreeSet<String>, Error> {
        let (mut scanner, began) = (self.scan(pattern).await?, Instant::now());
        let mut keys = BTreeSet::new();
        while keys.len() < BATCH
            && limit.is_none_or(|limit| began.elapsed() < limit)
            && let Some(found) = scanner.next().await?
        {
            keys.extend(found);
        }
        Ok(keys)
    }

    /// Returns how many were there.
    pub async fn unlink(&self, keys: &[String]) -> Result<u64, Error> {
        let mut deleted = 0;
        for batch in keys.chunks(BATCH) {
            let count = self.unlink_batch(batch.to_vec()).await?;
            self.observer.keys_deleted(count);
            deleted += count as u64;
        }
        Ok(deleted)
    }

    /// The cluster client splits the command by slot. An endpoint that hides its shards may not.
    async fn unlink_batch(&self, keys: Vec<String>) -> Result<usize, Error> {
        let count = self.run(move |mut connection| {
            let keys = keys.clone();
            async move {
                match command("UNLINK", &keys).query_async(&mut connection).await {
                    Err(error) if error.code() == Some("CROSSSLOT") => {}
                    count => return count,
                }
                let mut each = ::redis::pipe();
                for key in keys {
                    each.unlink(key);
                }
                let counts: Vec<usize> = each.query_async(&mut connection).await?;
                Ok(counts.into_iter().sum())
            }
        });
        count.await
    }
}

impl Scanner<'_> {
    /// About how many keys Redis looks at in one step.
    pub const STEP: u64 = 1000;

    /// The matches of one step, which may be none, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<String>>, Error> {
        let Some(primary) = self.primaries.last() else {
            return Ok(None);
        };
        let args = (self.cursor, "MATCH", &self.pattern, "COUNT", Self::STEP);
        let step = self.inspector.query_on(primary, command("SCAN", args));
        let (cursor, keys): (u64, Vec<Vec<u8>>) = step.await?;
        self.inspector.observer.add(Total::ScanSteps, 1);
        self.cursor = cursor;
        if cursor == 0 {
            self.primaries.pop();
        }
        // The cache's own keys are text.
        let keys = keys.into_iter().flat_map(String::from_utf8);
        Ok(Some(keys.collect()))
    }
}

async fn describe(mut connection: Connection, key: String) -> RedisResult<Option<Described>> {
    let keys = [key];
    let reply: Option<(Vec<u8>, u64)> = connection.eval(&DESCRIBE, &keys, None::<u8>).await?;
    let [key] = keys;
    Ok(reply.and_then(|(start, bytes)| {
        let record = Record::read(&start)?;
        Some(Described {
            key,
            facts: record.facts,
            digest: *record.digest,
            tags: TagList::from_text(record.tags),
            bytes,
        })
    }))
}
