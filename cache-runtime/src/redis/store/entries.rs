//! Reading entries.

use std::sync::Arc;

use ::redis::{Cmd, RedisResult, Value};
use bytes::Bytes;
use foldhash::{HashMap, HashMapExt};

use crate::redis::connection::{Connection, Request};

pub(super) struct Get(pub Arc<str>);

impl Request for Get {
    type Reply = Option<Bytes>;
    /// `MGET` costs little by itself, and small ones let Redis work while earlier replies are decoded.
    const BATCH: usize = 48;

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
