//! A subscription that notices when its connection has hung, and outlasts a change of the login.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ::redis::aio::{PubSub, PubSubSink, PubSubStream};
use ::redis::{RedisResult, Value};
use futures_util::StreamExt;
use futures_util::future::{BoxFuture, Either, select};
use tokio::time::{sleep, timeout};

use super::address::Address;
use super::dialer::Dialer;
use super::login::Login;
use super::refusals::back_off;

/// The pause between pings, and the time that each has for its answer.
const HEARTBEAT: Duration = Duration::from_secs(1);
const CONNECT_LIMIT: Duration = Duration::from_secs(5);

/// A connection whose subscriptions the server has confirmed.
pub(crate) struct Subscriber {
    line: Line,
    plan: Plan,
}

/// The messages of its channels. Dropping it closes the connection.
pub(crate) struct Subscription {
    messages: PubSubStream,
    /// Ends with the connection that is to take over, or with `None` if this one has hung.
    upkeep: BoxFuture<'static, Option<Line>>,
    plan: Arc<Plan>,
}

struct Line {
    sink: PubSubSink,
    messages: PubSubStream,
    login: Login,
}

/// What it takes to subscribe again. A subscriber may not send `AUTH`, so a new login needs a new
/// connection.
struct Plan {
    dialer: Arc<Dialer>,
    address: Address,
    channels: Vec<String>,
    is_in_use: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Subscriber {
    pub(super) async fn open(dialer: Arc<Dialer>, address: Address) -> RedisResult<Self> {
        let plan = Plan {
            dialer,
            address,
            channels: Vec::new(),
            is_in_use: Box::new(|| true),
        };
        let line = plan.dial().await?;
        Ok(Self { line, plan })
    }

    pub(crate) async fn add(&mut self, channel: &str) -> RedisResult<()> {
        self.line.sink.subscribe(channel).await?;
        self.plan.channels.push(channel.into());
        Ok(())
    }

    /// The connection is tested with pings only while `is_in_use` says so.
    pub(crate) fn listen(
        self,
        is_in_use: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Subscription {
        let Self { line, mut plan } = self;
        plan.is_in_use = Box::new(is_in_use);
        let plan = Arc::new(plan);
        Subscription {
            messages: line.messages,
            upkeep: Box::pin(plan.clone().keep_up(line.sink, line.login)),
            plan,
        }
    }
}

impl Subscription {
    /// The next message, or `None` once the connection has closed or hung.
    ///
    /// Cancel-safe. The pings are sent while this is being awaited.
    pub(crate) async fn next(&mut self) -> Option<Vec<u8>> {
        loop {
            let line = match select(&mut self.upkeep, self.messages.next()).await {
                Either::Left((line, _)) => line?,
                Either::Right((message, _)) => return Some(message?.get_payload_bytes().to_vec()),
            };
            // What is published during the next round trip is lost, as any message may be.
            self.messages = line.messages;
            self.upkeep = Box::pin(self.plan.clone().take_over(line.sink, line.login));
        }
    }
}

impl Plan {
    async fn dial(&self) -> RedisResult<Line> {
        let start = |settings, socket| async move { PubSub::new(&settings, socket).await };
        let (connection, login) = self.dialer.dial(&self.address, start).await?;
        let (sink, messages) = connection.split();
        Ok(Line {
            sink,
            messages,
            login,
        })
    }

    async fn take_over(self: Arc<Self>, mut sink: PubSubSink, login: Login) -> Option<Line> {
        let subscribed = timeout(HEARTBEAT, sink.subscribe(&self.channels)).await;
        subscribed.ok()?.ok()?;
        self.keep_up(sink, login).await
    }

    async fn keep_up(self: Arc<Self>, sink: PubSubSink, login: Login) -> Option<Line> {
        match select(pin!(self.until_silent(sink)), pin!(self.successor(&login))).await {
            Either::Left(_) => None,
            Either::Right((line, _)) => Some(line),
        }
    }

    async fn successor(&self, login: &Login) -> Line {
        let mut failures = 0;
        loop {
            self.dialer.logins.successor(login).await;
            if let Ok(Ok(line)) = timeout(CONNECT_LIMIT, self.dial()).await {
                return line;
            }
            sleep(back_off(failures)).await;
            failures += 1;
        }
    }

    async fn until_silent(&self, mut sink: PubSubSink) {
        loop {
            sleep(HEARTBEAT).await;
            if !(self.is_in_use)() {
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
}
