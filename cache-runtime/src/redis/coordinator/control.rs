//! Running the control scripts, and what every one of their replies teaches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ::redis::{
    ErrorKind, FromRedisValue, ParsingError, RedisError, RedisResult, ToRedisArgs, Value,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::fleet::spacing;
use super::push::{Point, parse_hex};
use super::timeline::{Bounds, Timeline};
use super::waiting::Waiting;
use crate::backend::StoreClock;
use crate::clock::StoreTime;
use crate::redis::connection::{Effort, Link};
use crate::redis::connection::{Endpoint, Script};
use crate::redis::keys::Keys;
use crate::settings::Settings;
use crate::validity::{Epoch, LEASE, Position, Stamp, View};
use crate::{Error, clock, random};

/// Tags in one script: few enough for Lua's `unpack`, managed services and Redis's latency.
pub(crate) const CHUNK: usize = 1000;
/// A silence of Redis, or a pause of this process, that is worth telling Redis of.
const LONG: Duration = Duration::from_millis(350);
const MAX_HOST_NAME: usize = 63;

/// It has a connection of its own, so that leases and evictions never queue behind a large value.
pub(crate) struct Control {
    pub link: Link,
    pub keys: Keys,
    pub view: Arc<View>,
    pub clock: Arc<StoreClock>,
    /// Names this cache's own channel.
    pub id: u64,
    /// This cache's name among the readers: `<process id>-<id>@<host name>`.
    pub reader: String,
    /// Tells the follower to renew now.
    pub wake: Notify,
    /// The epoch in the latest reply.
    pub epoch: watch::Sender<Option<Epoch>>,
    heard: Mutex<Heard>,
    waiting: Waiting,
    max_marks: usize,
}

/// What the replies so far have shown.
struct Heard {
    /// Every script carries it, so that a server which lacks it knows that it has lost data.
    latest: Option<Point>,
    last_reply: Option<Instant>,
    /// When the last renewal was answered, if the process is following.
    renewed: Option<Instant>,
    /// The server's replication id, and since when this process has known it.
    server: Option<(Server, Instant)>,
    readers: u32,
    timeline: Timeline,
}

/// The start of a replication id. A server that refuses `INFO` has none.
pub(super) type Server = Option<u64>;

/// Whether Redis grants leases and validates entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Open,
    /// An outage has just ended, and writers may still be delivering its evictions.
    Grace,
    /// A process of format 1 is using the namespace, and its evictions do not reach this one.
    BesideOldRelease,
}

/// The part that all replies share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct State {
    pub head: Point,
    /// The last position whose marks were trimmed, of whatever kind.
    pub floor: Position,
    pub millis: u64,
    pub server: Server,
    pub access: Access,
    pub readers: u32,
}

/// Head, floor, time in microseconds, replication id, access, readers and the operation's reply.
type Reply<T> = (String, Position, u64, String, u8, u32, T);

impl Control {
    pub fn new(endpoint: Endpoint, settings: &Settings, view: Arc<View>) -> Self {
        let (keys, id) = (Keys::new(&settings.namespace), random::id());
        Self {
            link: Link::new(endpoint, &keys.channel, settings.timeout),
            keys,
            view,
            clock: Arc::default(),
            id,
            reader: format!("{}-{id:016x}@{}", std::process::id(), host_name()),
            wake: Notify::new(),
            epoch: watch::Sender::new(None),
            heard: Mutex::new(Heard {
                latest: None,
                last_reply: None,
                renewed: None,
                server: None,
                readers: 0,
                timeline: Timeline::default(),
            }),
            waiting: Waiting::default(),
            max_marks: settings.max_marks,
        }
    }

    /// `witness` is a point that the caller relies on the server to have.
    pub async fn run<T: FromRedisValue>(
        &self,
        effort: Effort,
        limit: Duration,
        witness: Option<Point>,
        script: &Script,
        args: impl ToRedisArgs + Sync,
    ) -> Result<(State, T), Error> {
        let (args, awaited) = (&args, self.waiting.begin());
        let result = self.link.run(effort, limit, |mut connection| async move {
            let (witnesses, silence) = {
                let heard = self.heard.lock();
                let points = heard.latest.iter().chain(&witness);
                (
                    points.map(|point| format!("{point} ")).collect::<String>(),
                    heard.silence(self.waiting.age(), self.link.timeout),
                )
            };
            let common = (random::id(), &self.keys.channel, self.max_marks);
            let (args, sent) = ((common, witnesses, silence, args), clock::precise());
            let reply = connection.eval(script, &self.keys.control, args).await?;
            self.take_reply(reply, sent)
        });
        let result = result.await.inspect(|_| awaited.answered());
        result.inspect_err(|error| {
            // Without its control scripts the cache can do nothing, so a refusal is an outage too.
            if matches!(error, Error::Refused(_)) {
                self.link.open_breaker(error);
            }
        })
    }

    /// As `run`, for a script whose failure is made up for by time or by the next run.
    pub async fn try_run<T: FromRedisValue>(
        &self,
        script: &Script,
        args: impl ToRedisArgs + Sync,
    ) -> Option<(State, T)> {
        self.run(Effort::Light, self.link.timeout, None, script, args)
            .await
            .ok()
    }

    fn take_reply<T>(&self, reply: Reply<T>, sent: clock::Instant) -> RedisResult<(State, T)> {
        let (head, floor, micros, server, access, readers, reply) = reply;
        let damaged = || RedisError::from((ErrorKind::Parse, "the namespace's head is damaged"));
        let state = State {
            head: Point::parse(&head).ok_or_else(damaged)?,
            floor,
            millis: micros / 1000,
            server: server.get(..16).and_then(parse_hex),
            access: match access {
                0 => Access::Open,
                1 => Access::Grace,
                _ => Access::BesideOldRelease,
            },
            readers,
        };
        self.clock
            .observe(StoreTime::from_micros(micros), sent, clock::precise());
        let (mut heard, now) = (self.heard.lock(), Instant::now());
        let (known, head) = (heard.latest.map(|point| point.stamp), state.head.stamp);
        if known.is_none_or(|known| known.epoch != head.epoch) {
            self.epoch.send_replace(Some(head.epoch));
        }
        if !known.is_some_and(|known| known.has_reached(head)) {
            heard.latest = Some(state.head);
        }
        if heard.server.is_none_or(|(known, _)| known != state.server) {
            heard.server = Some((state.server, now));
        }
        heard.readers = readers;
        heard.timeline.note(head, state.millis);
        heard.last_reply = Some(now);
        Ok((state, reply))
    }

    /// When the head reached `stamp`, as far as this process has seen.
    pub(super) fn time_of(&self, stamp: Stamp) -> Option<Bounds> {
        self.heard.lock().timeline.time_of(stamp)
    }

    pub(super) fn set_renewed(&self, time: Option<Instant>) {
        self.heard.lock().renewed = time;
    }

    /// The server, if it has been the same for so long that no lease of another can be running.
    pub(super) fn settled_server(&self) -> Option<Server> {
        let (server, since) = self.heard.lock().server?;
        (since.elapsed() >= LEASE).then_some(server)
    }

    /// Whether an eviction may be sent before the last has been answered. It cannot carry that one's point
    /// as a witness, which only a replication id makes up for. A large fleet wants few scripts.
    pub(super) fn allows_overlap(&self) -> bool {
        let heard = self.heard.lock();
        matches!(heard.server, Some((Some(_), _))) && spacing(heard.readers).is_zero()
    }

    pub fn has_run_within(&self, span: Duration) -> bool {
        let last_reply = self.heard.lock().last_reply;
        last_reply.is_some_and(|time| time.elapsed() < span)
    }

    /// Tells an evictor that `reader` has applied its eviction. Returns whether Redis took the message.
    pub(super) async fn acknowledge(&self, evictor: u64, token: u64, reader: &str) -> bool {
        let message = format!("A{token:016x} {reader}");
        (self.publish(&self.keys.own_channel(evictor), &message)).await
    }

    /// Returns whether Redis took the message.
    pub async fn publish(&self, channel: &str, message: &str) -> bool {
        let command = &::redis::Cmd::publish(channel, message);
        let send = |mut connection| async move { command.exec_async(&mut connection).await };
        let sent = self.link.run(Effort::Light, self.link.timeout, send).await;
        sent.is_ok()
    }
}

impl Heard {
    /// What this process knows of a silence that Redis may have noticed, as `state.lua` takes it. No
    /// eviction fails in a silence that is shorter than `timeout`, but without a replication id even a
    /// short one may hide a failover.
    fn silence(&self, waited: Option<Duration>, timeout: Duration) -> String {
        let is_blind = matches!(self.server, Some((None, _)));
        let harmless = if is_blind {
            LONG
        } else {
            LONG.max(timeout * 7 / 10)
        };
        let age = |since: Option<Instant>| since.map(|time| time.elapsed());
        if waited >= Some(harmless) {
            "outage".into()
        } else if self.renewed.is_some()
            && age(self.renewed.max(self.last_reply)) >= Some(LONG)
            && waited < Some(LONG)
        {
            "pause".into()
        } else {
            harmless.as_millis().to_string()
        }
    }
}

impl FromRedisValue for Position {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        u64::from_redis_value(value).map(Self)
    }
}

/// An epoch as the scripts know it.
pub(super) fn epoch_text(stamp: Stamp) -> String {
    format!("{:016x}", stamp.epoch.0)
}

/// The machine's name, with only the characters that are safe in a message and in a metric's label.
fn host_name() -> String {
    let is_safe = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    let from_files = ["/proc/sys/kernel/hostname", "/etc/hostname"].map(std::fs::read_to_string);
    let from_variables = ["HOSTNAME", "COMPUTERNAME"].map(std::env::var);
    let mut names = (from_files.into_iter().flatten()).chain(from_variables.into_iter().flatten());
    let name = names.next().unwrap_or_else(|| "unknown".into());
    name.chars().filter(is_safe).take(MAX_HOST_NAME).collect()
}
