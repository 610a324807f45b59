//! Following the marks, without being a reader.

use std::time::Duration;

use super::{Admin, tag_of};
use crate::validity::{Position, Stamp};
use crate::{Error, Tag, worker};

const POLL: Duration = Duration::from_millis(50);
/// More than one position can have, so that a full page holds at least one whole.
const PAGE: usize = 4096;

/// A namespace's evictions as they happen, from [`Admin::watch`].
///
/// Redis keeps only the last eviction of each target, so repeats between two looks show as one.
#[derive(Debug)]
pub struct Watch {
    admin: Admin,
    cursor: Stamp,
    is_behind: bool,
}

/// Something that happened to a namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A target was evicted.
    Evicted(Tag),
    /// A target was evicted, and stays uncached until a writer releases it.
    Held(Tag),
    /// Redis forgot some evictions before they were read.
    Missed,
    /// Redis may have lost evictions, so every older entry is a miss.
    Reset,
}

impl Admin {
    /// Follows the evictions from now on.
    pub async fn watch(&self) -> Result<Watch, Error> {
        Ok(Watch {
            admin: self.clone(),
            cursor: self.redis.overview().await?.state.head.stamp,
            is_behind: false,
        })
    }
}

impl Watch {
    /// Waits for the next events. After an error, or if it is cancelled, it goes on where it was.
    pub async fn next(&mut self) -> Result<Vec<Event>, Error> {
        loop {
            if !self.is_behind {
                worker::sleep(POLL).await;
            }
            self.is_behind = false;
            let events = self.look().await?;
            if !events.is_empty() {
                return Ok(events);
            }
        }
    }

    async fn look(&mut self) -> Result<Vec<Event>, Error> {
        let Stamp { epoch, position } = self.cursor;
        let (state, mut marks) = self.admin.redis.marks_after(position.0, PAGE).await?;
        let mut events = Vec::new();
        if state.head.stamp.epoch != epoch {
            self.cursor = Stamp {
                position: Position(0),
                ..state.head.stamp
            };
            // From no epoch to a new one is the end of a reset that has been reported.
            events.extend((epoch.0 != 0).then_some(Event::Reset));
            return Ok(events);
        } else if epoch.0 == 0 {
            return Ok(events);
        }
        events.extend((state.floor > position).then_some(Event::Missed));
        self.cursor = state.head.stamp;
        if let Some(&(_, last, _)) = marks.get(PAGE - 1) {
            marks.retain(|mark| mark.1 < last);
            self.cursor.position = Position(last - 1).max(position.next());
            self.is_behind = true;
        }
        // `project:?` only accompanies the eviction of some project.
        marks.retain(|(tag, ..)| !tag.ends_with('?'));
        events.extend(marks.iter().map(|(tag, _, is_held)| match is_held {
            true => Event::Held(tag_of(tag)),
            false => Event::Evicted(tag_of(tag)),
        }));
        Ok(events)
    }
}
