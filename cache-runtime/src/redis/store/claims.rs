//! Claims, which read an entry and try its lock in one round trip.
//!
//! A script costs Redis several times what the same plain commands do. So a call's first claim of a small
//! entry that it has not seen is plain. It takes the lock whatever the entry is, and leaves a busy one to the script.

use std::sync::Arc;

use ::redis::{Cmd, Pipeline, RedisResult, Value};

use super::large::{Contents, SMALL};
use super::locks::{LIFE, LockGuard};
use super::record::stamp_bytes;
use super::scripts;
use crate::backend::Bid;
use crate::redis::connection::{Connection, Request};
use crate::redis::keys::hex;

/// Stands for the owner of a lock that a claim has not looked at.
pub(super) const UNTRIED: &[u8] = b"none";

pub(super) struct Take {
    pub entry: Arc<str>,
    pub bid: Bid,
    /// Shared until Redis has answered, or the release could overtake this on another connection.
    pub lock: Arc<LockGuard>,
}

/// The same without the script.
pub(super) struct PlainTake(pub Take);

impl Request for Take {
    /// The record, and the lock's owner and remaining life unless it was taken.
    type Reply = (Contents, Option<(Vec<u8>, u64)>);

    fn key(&self) -> &str {
        &self.entry
    }

    async fn send(
        mut connection: Connection,
        _: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<Self::Reply>> {
        let mut keys = Self::keys(all);
        keys.extend(all.iter().map(|take| &*take.lock.claim().key));
        let bids: Vec<_> = all.iter().map(|take| take.argument()).collect();
        let args = (LIFE.as_millis() as u64, SMALL, bids);
        let found: Vec<(usize, Value, Option<Vec<u8>>, u64)> =
            connection.eval(&scripts::CLAIM, &keys, args).await?;
        let mut replies: Vec<_> = all.iter().map(|_| Self::Reply::default()).collect();
        for (index, record, owner, life) in found {
            if let Some(reply) = replies.get_mut(index) {
                *reply = (record.into(), owner.map(|owner| (owner, life)));
            }
        }
        Ok(replies)
    }
}

impl Take {
    /// As `claim.lua` reads it.
    fn argument(&self) -> Vec<u8> {
        let oldest = self.bid.oldest_valid.map_or([0; 16], stamp_bytes);
        let seen = self.bid.seen.map(u32::to_be_bytes);
        let seen = seen.as_ref().map_or(&[][..], |id| id);
        [&hex(self.lock.claim().token), &oldest, seen].concat()
    }
}

impl Request for PlainTake {
    type Reply = <Take as Request>::Reply;
    /// Small batches let Redis take the next locks while earlier callers load.
    const BATCH: usize = 32;

    fn key(&self) -> &str {
        &self.0.entry
    }

    async fn send(
        mut connection: Connection,
        channel: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<Self::Reply>> {
        let takes = || Vec::from_iter(all.iter().map(|take| &take.0));
        // While a slot moves, a cluster's client follows the redirection for one command only.
        if matches!(connection, Connection::Cluster(_)) {
            return Take::send(connection, channel, &takes()).await;
        }
        let mut commands = Pipeline::with_capacity(all.len() + 1);
        let mut read = Cmd::with_capacity(all.len() + 1, all.len() * all[0].key().len() + 32);
        read.arg("MGET");
        for PlainTake(take) in all {
            let (lock, life) = (take.lock.claim(), LIFE.as_millis() as u64);
            let mut set = Cmd::with_capacity(7, lock.key.len() + 32);
            set.arg((
                "SET",
                &*lock.key,
                &hex(lock.token)[..],
                "NX",
                "GET",
                "PX",
                life,
            ));
            commands.add_command(set);
            read.arg(&*take.entry);
        }
        // The read goes last, so a lock that was free because its load has ended comes with the entry.
        commands.add_command(read);
        let mut owners: Vec<Value> = match commands.query_async(&mut connection).await {
            // A full server refuses these commands, and allows the script.
            Err(error) if error.clone().into_server_errors().is_some() => {
                let mut replies = Take::send(connection, channel, &takes()).await?;
                // Some of the locks may have been taken, and so must be released.
                for (_, contender) in &mut replies {
                    contender.take_if(|(owner, _)| owner == UNTRIED);
                }
                return Ok(replies);
            }
            owners => owners?,
        };
        let records = owners.pop().and_then(|read| read.into_sequence().ok());
        let reply = |((take, owner), record): ((&&Self, Value), Value)| {
            let is_taken = match owner {
                // The commands may have been sent twice.
                Value::BulkString(owner) => owner.starts_with(&hex(take.0.lock.claim().token)),
                _ => true,
            };
            (record.into(), (!is_taken).then(|| (UNTRIED.to_vec(), 0)))
        };
        let replies = all.iter().zip(owners).zip(records.unwrap_or_default());
        Ok(replies.map(reply).collect())
    }
}
