//! Commands about one key each, and sending many of them over a link together.

use std::collections::BTreeMap;
use std::sync::Arc;

use ::redis::RedisResult;
use futures_util::future::join_all;

use super::batcher::{BATCH, Batcher};
use super::link::{Effort, Link};
use super::transport::Connection;
use crate::Error;

/// A command about one key, which can travel with others of the same slot.
pub(crate) trait Request: Send + Sync + Sized + 'static {
    type Reply: Send + 'static;
    /// How many travel together at most, when their callers' own runtime sends them.
    const BATCH: usize = BATCH;

    fn key(&self) -> &str;

    fn keys<'a>(requests: &[&'a Self]) -> Vec<&'a str> {
        requests.iter().map(|request| request.key()).collect()
    }

    /// One reply for each request.
    fn send(
        connection: Connection,
        channel: &str,
        requests: &[&Self],
    ) -> impl Future<Output = RedisResult<Vec<Self::Reply>>> + Send;
}

impl Link {
    /// A queue for this link, on the cache's thread.
    pub fn batcher<R: Request>(self: &Arc<Self>) -> Batcher<R, R::Reply> {
        let link = self.clone();
        Batcher::start(move |requests| {
            let link = link.clone();
            async move { link.send_all(&requests).await }
        })
    }

    /// Sends the requests of each slot together. A request that failed has no reply.
    pub async fn send_all<R: Request>(&self, requests: &[R]) -> Vec<Option<R::Reply>> {
        let mut replies: Vec<_> = requests.iter().map(|_| None).collect();
        let connected = match self.current() {
            (_, Some(connection)) => Ok(connection),
            _ => {
                self.run(Effort::Light, self.timeout, |connection| async {
                    Ok(connection)
                })
                .await
            }
        };
        let Ok(connection) = connected else {
            return replies;
        };
        let mut slots = BTreeMap::<u16, (Vec<usize>, Vec<&R>)>::new();
        for (index, request) in requests.iter().enumerate() {
            let (indexes, group) = slots
                .entry(self.endpoint.slot(&connection, request.key().as_bytes()))
                .or_default();
            indexes.push(index);
            group.push(request);
        }
        let mut sends = Vec::with_capacity(slots.len());
        for (_, group) in slots.values() {
            sends.push(self.send_group(group));
        }
        for ((indexes, _), result) in slots.values().zip(join_all(sends).await) {
            for (&index, reply) in indexes.iter().zip(result.unwrap_or_default()) {
                replies[index] = Some(reply);
            }
        }
        replies
    }

    async fn send_group<R: Request>(&self, group: &[&R]) -> Result<Vec<R::Reply>, Error> {
        let was_up = self.is_up();
        let send = |connection| R::send(connection, &self.channel, group);
        let replies = self.run(Effort::Light, self.timeout, send).await;
        // What fails behind an open breaker was never sent, and says nothing of its node.
        if was_up && matches!(replies, Err(Error::Unreachable(_))) {
            self.note_suspect(group[0].key());
        }
        replies
    }
}
