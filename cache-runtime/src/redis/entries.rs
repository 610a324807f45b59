//! Reading and storing entries.

use std::sync::Arc;

use ::redis::{RedisResult, Value};
use bytes::Bytes;
use foldhash::{HashMap, HashMapExt};

use super::link::Request;
use super::scripts;
use super::transport::Connection;

/// A script ends with the record that passes this, so that Redis can serve others between two.
const SCRIPT_BYTES: usize = 1 << 20;

pub(super) struct Get(pub Arc<str>);

pub(super) struct Store {
    pub entry: Arc<str>,
    pub record: Vec<u8>,
    /// In milliseconds.
    pub life: u64,
    pub lock: String,
    /// Of the lock to release, if the loader has one.
    pub token: String,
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
        let mut command = ::redis::cmd("MGET");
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
        Ok(order
            .into_iter()
            .map(|place| values.get(place)?.clone())
            .collect())
    }
}

impl Request for Store {
    type Reply = ();

    fn key(&self) -> &str {
        &self.entry
    }

    async fn send(
        mut connection: Connection,
        channel: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<()>> {
        let (mut keys, mut args, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (index, store) in all.iter().enumerate() {
            keys.extend([store.key(), &store.lock]);
            args.push((&store.record, store.life, &store.token));
            bytes += store.record.len();
            if bytes >= SCRIPT_BYTES || index + 1 == all.len() {
                connection
                    .eval::<()>(&scripts::STORE, &keys, (channel, &args))
                    .await?;
                keys.clear();
                args.clear();
                bytes = 0;
            }
        }
        Ok(vec![(); all.len()])
    }
}
