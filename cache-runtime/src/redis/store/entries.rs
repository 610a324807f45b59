//! Reading and storing entries.

use std::sync::Arc;

use ::redis::{Cmd, RedisResult, Value};
use bytes::Bytes;
use foldhash::{HashMap, HashMapExt};
use futures_util::future::join;

use super::locks::{Action, LockGuard, end_all};
use crate::redis::connection::{Connection, Request};

/// A write ends with the record that passes this, so that others' commands get between two.
const WRITE_BYTES: usize = 1 << 20;

pub(super) struct Get(pub Arc<str>);

pub(super) struct Put {
    pub entry: Arc<str>,
    pub record: Vec<u8>,
    /// In milliseconds.
    pub life: u64,
    /// To release, if the loader has one.
    pub lock: Option<LockGuard>,
}

impl Request for Get {
    type Reply = Option<Bytes>;

    fn key(&self) -> &str {
        &self.0
    }

    /// Reads each key once: a hot key's callers arrive together, and its value may be large.
    async fn send(
        mut connection: Connection,
        _: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<Self::Reply>> {
        // Unlike `GET`, `MGET` takes a key of another type for a missing one.
        let mut command = Cmd::with_capacity(all.len() + 1, all.len() * all[0].0.len() + 32);
        command.arg("MGET");
        let mut places = HashMap::with_capacity(all.len());
        let mut order = Vec::with_capacity(all.len());
        for get in all {
            let next = places.len();
            order.push(*places.entry(get.key()).or_insert_with(|| {
                command.arg(get.key());
                next
            }));
        }
        let values: Vec<Value> = command.query_async(&mut connection).await?;
        let bytes = |value| {
            if let Value::BulkString(bytes) = value {
                Some(Bytes::from(bytes))
            } else {
                None
            }
        };
        let values: Vec<_> = values.into_iter().map(bytes).collect();
        if places.len() == all.len() {
            return Ok(values);
        }
        Ok(order
            .into_iter()
            .map(|place| values.get(place)?.clone())
            .collect())
    }
}

impl Request for Put {
    type Reply = ();

    fn key(&self) -> &str {
        &self.entry
    }

    async fn send(connection: Connection, channel: &str, all: &[&Self]) -> RedisResult<Vec<()>> {
        let mut bytes = 0;
        let is_full = |store: &&Self| {
            bytes += store.record.len();
            let is_full = bytes >= WRITE_BYTES;
            if is_full {
                bytes = 0;
            }
            is_full
        };
        for chunk in all.split_inclusive(is_full) {
            set_and_release(connection.clone(), channel, chunk).await?;
        }
        Ok(vec![(); all.len()])
    }
}

async fn set_and_release(
    mut connection: Connection,
    channel: &str,
    all: &[&Put],
) -> RedisResult<()> {
    // Not in a script, which would copy and hash each value.
    let mut sets = ::redis::Pipeline::with_capacity(all.len());
    for store in all {
        let mut set = Cmd::with_capacity(5, store.entry.len() + store.record.len() + 32);
        set.arg(("SET", store.key(), &store.record, "PX", store.life));
        sets.add_command(set).ignore();
    }
    let locks = || all.iter().filter_map(|store| store.lock.as_ref());
    let claims: Vec<_> = locks().map(LockGuard::claim).collect();
    // They leave in this order, so a waiter that is woken finds the entry. If a cluster redirects
    // the first, the waiter may load it again.
    let release = end_all(connection.clone(), channel, Action::Release, &claims);
    let (stored, released) = join(sets.exec_async(&mut connection), release).await;
    released?;
    locks().for_each(LockGuard::forget);
    // A pipeline's error has no code, and so would pass for a broken connection.
    stored.map_err(
        |error| match error.clone().into_server_errors().as_deref() {
            Some([(_, first), ..]) => first.clone().into(),
            _ => error,
        },
    )
}
