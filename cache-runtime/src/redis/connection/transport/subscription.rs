//! A subscription that notices when its connection has hung.

use std::time::Duration;

use ::redis::aio::{PubSubSink, PubSubStream};
use ::redis::{Client, RedisResult, Value};
use futures_util::StreamExt;
use futures_util::stream::TakeUntil;
use tokio::time::{sleep, timeout};

/// The pause between pings, and the time that each has for its answer.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// A connection whose subscriptions the server has confirmed.
pub(crate) struct Subscriber(PubSubSink, PubSubStream);

/// The messages of its channels. Dropping it closes the connection.
pub(crate) struct Subscription {
    messages: TakeUntil<PubSubStream, futures_util::future::BoxFuture<'static, ()>>,
}

impl Subscriber {
    pub(super) async fn open(client: &Client, channel: &str) -> RedisResult<Self> {
        let (sink, stream) = client.get_async_pubsub().await?.split();
        let mut subscriber = Self(sink, stream);
        subscriber.add(channel).await?;
        Ok(subscriber)
    }

    pub(crate) async fn add(&mut self, channel: &str) -> RedisResult<()> {
        self.0.subscribe(channel).await
    }

    /// The connection is tested with pings only while `is_in_use` says so.
    pub(crate) fn listen(self, is_in_use: impl Fn() -> bool + Send + 'static) -> Subscription {
        let Self(sink, stream) = self;
        Subscription {
            messages: stream.take_until(Box::pin(until_silent(sink, is_in_use)) as _),
        }
    }
}

impl Subscription {
    /// The next message, or `None` once the connection has closed or hung.
    ///
    /// Cancel-safe. The pings are sent while this is being awaited.
    pub(crate) async fn next(&mut self) -> Option<Vec<u8>> {
        Some(self.messages.next().await?.get_payload_bytes().to_vec())
    }
}

async fn until_silent(mut sink: PubSubSink, is_in_use: impl Fn() -> bool) {
    loop {
        sleep(HEARTBEAT).await;
        if !is_in_use() {
            continue;
        }
        match timeout(HEARTBEAT, sink.ping::<Value>()).await {
            Ok(Ok(_)) => {}
            // A refusal from the server is a sign of life too.
            Ok(Err(error)) if error.code().is_some() => {}
            _ => return,
        }
    }
}
