//! The namespace's channel, and this cache's own. Any message may be lost, which costs only time.
//!
//! | Message | Meaning |
//! |---|---|
//! | `E...` | evictions, as `push.rs` describes |
//! | `A<token> <reader>` | on an evictor's own channel: the reader has applied that eviction; `*` means that all have |
//! | `L<epoch>:<position>` | every reader has applied this position |
//! | `S<count> <reader>` | the reader, far later than the rest, has kept so many evictions waiting |
//! | `l<hash, 16 hex digits>` | a lock that somebody waits for was released |
//! | `c...` | an operator's question, as `census.rs` describes |
//!
//! Format 1 shares the channel, and also sends `w` and `a`. Each format ignores the other's messages.

use std::sync::{Arc, Once};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::census;
use super::evictor::Evictor;
use super::follower::Follower;
use super::push::{parse_hex, parse_stamp};
use crate::redis::connection::Subscription;
use crate::redis::store::Locks;

const SUBSCRIBE_LIMIT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// The subscription is tested with pings until this long after the last control script.
const IN_USE: Duration = Duration::from_secs(2);

pub(super) struct Listener {
    pub follower: Arc<Follower>,
    pub evictor: Arc<Evictor>,
    pub locks: Arc<Locks>,
    pub acl_advice: Once,
}

impl Listener {
    pub async fn run(self) {
        let limit = self.evictor.control.link.timeout.max(SUBSCRIBE_LIMIT);
        loop {
            if let Ok(Some(mut subscription)) = timeout(limit, self.subscribe()).await {
                self.evictor.control.wake.notify_one();
                self.locks.wake_all();
                while let Some(message) = subscription.next().await {
                    self.handle(&message);
                }
            }
            self.evictor.set_addressable(false);
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn subscribe(&self) -> Option<Subscription> {
        let (control, link) = (self.evictor.control.clone(), &self.evictor.control.link);
        let mut subscriber = link.endpoint.subscribe(&link.channel).await.ok()?;
        // The ACL of format 1 allows only the namespace's channel. Readers then answer through Redis.
        let own = subscriber.add(&control.keys.own_channel(control.id)).await;
        self.evictor.set_addressable(own.is_ok());
        if own.is_err_and(|error| error.code() == Some("NOPERM")) {
            self.acl_advice.call_once(|| {
                let (namespace, channel) = (&control.keys.namespace, &link.channel);
                tracing::info!(
                    namespace,
                    "writes would be quicker if the ACL allowed `&{channel}:*`"
                );
            });
        }
        Some(subscriber.listen(move || control.has_run_within(IN_USE)))
    }

    fn handle(&self, message: &[u8]) -> Option<()> {
        let message = str::from_utf8(message).ok()?;
        let (kind, rest) = message.split_at_checked(1)?;
        let hex = || parse_hex(rest.get(..16)?);
        match kind {
            "E" => self.evictor.inbox.take_message(message),
            "A" => self.evictor.waits.take_ack(hex()?, rest.get(17..)?),
            "L" => self.evictor.waits.take_least(parse_stamp(rest)?),
            "S" => {
                let (count, reader) = rest.split_once(' ')?;
                let count = count
                    .parse()
                    .ok()
                    .filter(|_| reader == self.evictor.control.reader)?;
                self.follower.take_blame(count);
            }
            "l" => self.locks.wake(hex()?),
            "c" => census::answer(&self.evictor.control, &self.evictor.observer, rest)?,
            _ => {}
        }
        Some(())
    }
}
