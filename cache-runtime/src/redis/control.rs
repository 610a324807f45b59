//! Running the control scripts, and what every one of their replies teaches.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ::redis::{ErrorKind, FromRedisValue, RedisError, ToRedisArgs};
use tokio::sync::{Notify, watch};

use super::keys::Keys;
use super::link::{Effort, Link};
use super::scripts;
use super::time::RedisTime;
use super::transport::{Endpoint, Script};
use crate::cluster::{TagList, covering};
use crate::settings::Settings;
use crate::validity::{Stamp, View};
use crate::{Error, clock, random};

/// Tags in one script: few enough for Lua's `unpack`, managed services and Redis's latency.
pub(super) const CHUNK: usize = 1000;

/// It has a connection of its own, so that leases and evictions never queue behind a large value.
pub(crate) struct Control {
    pub link: Link,
    pub keys: Keys,
    pub view: Arc<View>,
    pub time: RedisTime,
    /// This cache's name among the readers.
    pub reader: String,
    /// The latest position that every reader is known to have applied.
    pub acknowledged: watch::Sender<Stamp>,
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
    pub floor: u64,
    pub readers: u32,
}

/// Asks whether an entry is valid. With no entry, it asks only for the head.
pub(crate) struct Check(pub Option<(TagList, Stamp)>);

impl Control {
    pub fn new(endpoint: Endpoint, settings: &Settings, view: Arc<View>) -> Self {
        let keys = Keys::new(&settings.namespace);
        let backstop = format!("{0}:control:{{{0}}}:backstop", keys.namespace);
        Self {
            script_keys: keys.control.iter().cloned().chain([backstop]).collect(),
            link: Link::new(endpoint, &keys.channel, settings.timeout),
            keys,
            view,
            time: RedisTime::default(),
            reader: format!("{}-{:016x}", std::process::id(), random::id()),
            acknowledged: watch::Sender::new(Stamp::NONE),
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
                .map_err(|_| RedisError::from((ErrorKind::Parse, "the epoch is not a number")))?;
            self.time.observe(micros, sent, clock::precise());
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
            let is_news = known.epoch != least.epoch || known.position < least.position;
            if is_news {
                *known = least;
            }
            is_news
        });
    }

    /// For each check, the head if the entry is valid there, and `Stamp::NONE` if it is not.
    pub async fn check(&self, checks: &[Check]) -> Option<Vec<Stamp>> {
        self.check_with(&scripts::CHECK, checks).await
    }

    pub async fn check_with(&self, script: &Script, checks: &[Check]) -> Option<Vec<Stamp>> {
        let mut marks = HashMap::<String, i64>::new();
        for (tags, _) in checks.iter().flat_map(|check| &check.0) {
            marks.extend(covering(tags).map(|tag| (tag.into(), -1)));
        }
        let tags: Vec<String> = marks.keys().cloned().collect();
        let mut first: Option<State> = None;
        for start in (0..tags.len().max(1)).step_by(CHUNK) {
            let chunk = &tags[start..tags.len().min(start + CHUNK)];
            let (state, found) = self.try_run::<Vec<i64>>(script, chunk).await?;
            marks.extend(chunk.iter().cloned().zip(found));
            let first = first.get_or_insert(state);
            first.floor = if first.head.epoch == state.head.epoch {
                state.floor
            } else {
                u64::MAX
            };
        }
        let State { head, floor, .. } = first?;
        let is_valid = |(tags, stamp): &(TagList, Stamp)| {
            let is_clear =
                |mark: &i64| u64::try_from(*mark).is_ok_and(|mark| mark <= stamp.position);
            stamp.epoch == head.epoch
                && stamp.position >= floor
                && covering(tags).all(|tag| marks.get(&*tag).is_some_and(is_clear))
        };
        let verdict = |check: &Check| {
            if check.0.as_ref().is_none_or(is_valid) {
                head
            } else {
                Stamp::NONE
            }
        };
        Some(checks.iter().map(verdict).collect())
    }
}

/// An epoch as the scripts know it.
pub(super) fn epoch_text(stamp: Stamp) -> String {
    format!("{:016x}", stamp.epoch)
}
