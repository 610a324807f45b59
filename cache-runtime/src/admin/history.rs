//! What has happened to one cluster: its last eviction, and the writes that are under way.

use std::time::Duration;

use super::census::has_any;
use super::{Admin, tag_of};
use crate::cluster::{TagList, covering};
use crate::redis::coordinator::Question;
use crate::validity::{Position, Stamp};
use crate::{Error, Tag};

/// What Redis knows of a target's evictions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct History {
    /// The last eviction of the target, of its kind or of everything, if Redis remembers one.
    pub last_eviction: Option<Eviction>,
    /// Whether there may have been a later one, which Redis has forgotten past `max_marks`.
    pub is_trimmed: bool,
    /// The holds that keep it uncached, each for a write to a strict cluster or in an open transaction.
    pub holds: u64,
    /// The intents that name it: `#[evicts]` calls that have begun, and have yet to evict.
    pub intents: u64,
}

/// One eviction. Redis keeps no time with it, so the running caches are asked when they heard of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eviction {
    /// What was evicted.
    pub target: Tag,
    /// It was at least this long ago. `None` if no cache has answered.
    pub min_age: Option<Duration>,
    /// It was at most this long ago. `None` if it came before every running cache.
    pub max_age: Option<Duration>,
}

impl Admin {
    /// Describes a target. For a kind or everything, holds and intents on any part of it count too.
    pub async fn history(&self, target: &Tag) -> Result<History, Error> {
        self.redis.overview().await?;
        let text = target.as_str();
        let covering = Vec::from_iter(covering(&TagList::from_text(text)).map(String::from));
        let (state, (marks, floor, holds, intents)) = self.redis.history(covering.clone()).await?;
        // Of equal positions the last counts, which is the narrowest target.
        let last = marks
            .into_iter()
            .zip(covering)
            .rev()
            .max_by_key(|mark| mark.0);
        let epoch = state.head.stamp.epoch;
        let last = last.filter(|&(position, _)| position > 0 && epoch.0 != 0);
        let mut history = History {
            last_eviction: None,
            is_trimmed: floor > last.as_ref().map_or(0, |mark| mark.0),
            holds,
            intents,
        };
        if let Some((position, tag)) = last {
            let position = Position(position);
            let question = Question::TimeOf(Stamp { epoch, position });
            let reports = self.census(question, has_any).await?.reports;
            let bounds = || reports.values().filter_map(|report| report.time);
            let now = self.redis.now().as_micros() / 1000;
            let age = |millis| Duration::from_millis(now.saturating_sub(millis));
            history.last_eviction = Some(Eviction {
                target: tag_of(&tag),
                min_age: bounds().map(|bounds| bounds.by).min().map(age),
                max_age: bounds().filter_map(|bounds| bounds.after).max().map(age),
            });
        }
        Ok(history)
    }
}
