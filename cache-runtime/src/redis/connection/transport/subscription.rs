//! A subscription that notices when its connection has hung.

use std::time::Duration;

use ::redis::aio::{PubSubSink, PubSubStream};
use ::redis::{Client, RedisResult, Value};
use futures_util::StreamExt;
use futures_util::stream::TakeUntil;
use tokio::time::{sleep, timeout};

/// The pause between pings, and the time that each has for its answer.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// The messages of one channel. Dropping it closes the connection.
pub(crate) struct Subscription {
    messages: TakeUntil<PubSubStream, futures_util::future::BoxFuture<'static, ()>>,
}

impl Subscription {
    pub(super) async fn open(client: &Client, channel: &str) -> RedisResult<Self> {
        let (mut sink, stream) = client.get_async_pubsub().await?.split();
        sink.subscribe(channel).await?;
        Ok(Self {
            messages: stream.take_until(Box::pin(until_silent(sink)) as _),
        })
    }

    /// The next message, or `None` once the connection has closed or hung.
    ///
    /// Cancel-safe. The pings are sent while this is being awaited.
    pub(crate) async fn next(&mut self) -> Option<Vec<u8>> {
        Some(self.messages.next().await?.get_payload_bytes().to_vec())
    }
}

async fn until_silent(mut sink: PubSubSink) {
    loop {
        sleep(HEARTBEAT).await;
        match timeout(HEARTBEAT, sink.ping::<Value>()).await {
            Ok(Ok(_)) => {}
            // A refusal from the server is a sign of life too.
            Ok(Err(error)) if error.code().is_some() => {}
            _ => return,
        }
    }
}
