//! Running the control scripts, and what every one of their replies teaches.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ::redis::{ErrorKind, FromRedisValue, ParsingError, RedisError, ToRedisArgs, Value};
use tokio::sync::{Notify, watch};

use crate::backend::StoreClock;
use crate::clock::StoreTime;
use crate::cluster::{TagList, covering};
use crate::redis::connection::{Effort, Endpoint, Link, Script};
use crate::redis::keys::Keys;
use crate::settings::Settings;
use crate::validity::{Epoch, Position, Stamp, TagState, Verdict, View, judge};
use crate::{Error, clock, random};

/// Tags in one script: few enough for Lua's `unpack`, managed services and Redis's latency.
pub(crate) const CHUNK: usize = 1000;

/// It has a connection of its own, so that leases and evictions never queue behind a large value.
pub(crate) struct Control {
    pub link: Link,
    pub keys: Keys,
    pub view: Arc<View>,
    pub clock: Arc<StoreClock>,
    /// This cache's name among the readers.
    pub reader: String,
    /// The latest position that every reader is known to have applied.
    pub acknowledged: watch::Sender<Option<Stamp>>,
    /// Tells the follower to renew now.
    pub wake: Notify,
    /// The `KEYS` of every control script.
    script_keys: Vec<String>,
    max_marks: usize,
}

/// The part that all replies share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct State {
    pub head: Stamp,
    pub floor: Position,
    pub readers: u32,
}

/// A question for the control state.
pub(crate) enum Check {
    /// The answer is `Valid`, at the head.
    Head,
    Entry(TagList, Stamp),
}

impl Control {
    pub fn new(endpoint: Endpoint, settings: &Settings, view: Arc<View>) -> Self {
        let keys = Keys::new(&settings.namespace);
        let backstop = format!("{0}:control:{{{0}}}:backstop", keys.namespace);
        Self {
            script_keys: keys.control.iter().cloned().chain([backstop]).collect(),
            link: Link::new(endpoint, &keys.channel, settings.timeout),
            keys,
            view,
            clock: Arc::default(),
            reader: format!("{}-{:016x}", std::process::id(), random::id()),
            acknowledged: watch::Sender::new(None),
            wake: Notify::new(),
            max_marks: settings.max_marks,
        }
    }

    pub async fn run<T: FromRedisValue>(
        &self,
        effort: Effort,
        limit: Duration,
        script: &Script,
        args: impl ToRedisArgs + Sync,
    ) -> Result<(State, T), Error> {
        let args = &args;
        let result = self.link.run(effort, limit, |mut connection| async move {
            let args = (random::id(), &self.keys.channel, self.max_marks, args);
            let sent = clock::precise();
            let (epoch, position, floor, micros, least_ack, readers, reply): (
                String,
                _,
                _,
                _,
                _,
                _,
                T,
            ) = connection.eval(script, &self.script_keys, args).await?;
            let epoch = u64::from_str_radix(&epoch, 16)
                .map(Epoch)
                .map_err(|_| RedisError::from((ErrorKind::Parse, "the epoch is not a number")))?;
            self.clock
                .observe(StoreTime::from_micros(micros), sent, clock::precise());
            self.acknowledge(Stamp {
                epoch,
                position: least_ack,
            });
            Ok((
                State {
                    head: Stamp { epoch, position },
                    floor,
                    readers,
                },
                reply,
            ))
        });
        // Without its control scripts the cache can do nothing, so a refusal is an outage too.
        result.await.inspect_err(|error| {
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
        self.run(Effort::Light, self.link.timeout, script, args)
            .await
            .ok()
    }

    pub fn acknowledge(&self, least: Stamp) {
        self.acknowledged.send_if_modified(|known| {
            let is_news = !known.is_some_and(|known| known.has_reached(least));
            if is_news {
                *known = Some(least);
            }
            is_news
        });
    }

    /// The verdict on each check, by a script that reads marks as `check.lua` does.
    pub async fn check(&self, script: &Script, checks: &[Check]) -> Option<Vec<Verdict>> {
        let mut states = HashMap::<String, TagState>::new();
        for check in checks {
            if let Check::Entry(tags, _) = check {
                states.extend(covering(tags).map(|tag| (tag.into(), TagState::Held)));
            }
        }
        let tags: Vec<String> = states.keys().cloned().collect();
        let mut first: Option<State> = None;
        for start in (0..tags.len().max(1)).step_by(CHUNK) {
            let chunk = &tags[start..tags.len().min(start + CHUNK)];
            let (state, marks) = self.try_run::<Vec<i64>>(script, chunk).await?;
            let state_of = |mark| {
                u64::try_from(mark).map_or(TagState::Held, |mark| TagState::Marked(Position(mark)))
            };
            states.extend(chunk.iter().cloned().zip(marks.into_iter().map(state_of)));
            // Marks from two epochs vouch for nothing.
            let first = first.get_or_insert(state);
            first.floor = match first.head.epoch == state.head.epoch {
                true => state.floor,
                false => Position(u64::MAX),
            };
        }
        let State { head, floor, .. } = first?;
        let verdict = |check: &Check| match check {
            Check::Head => Verdict::Valid(head),
            Check::Entry(tags, stamp) => {
                judge(*stamp, covering(tags).map(|tag| states[&*tag]), floor, head)
            }
        };
        Some(checks.iter().map(verdict).collect())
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
