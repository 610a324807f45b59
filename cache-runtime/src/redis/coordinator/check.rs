//! Having Redis validate entries, for a process whose own copy of the marks cannot.

use std::collections::HashMap;

use super::control::{Access, CHUNK, Control};
use crate::cluster::{TagList, covering};
use crate::redis::connection::Script;
use crate::validity::{Position, Stamp, TagState, Verdict, judge};

/// A question for the control state.
pub(crate) enum Check {
    /// The answer is `Valid`, at the head.
    Head,
    Entry(TagList, Stamp),
}

impl Control {
    /// The verdict on each check, by a script that reads marks as `check.lua` does. The grace after an
    /// outage counts as part of the outage, so an entry that looks valid then gets no answer.
    pub async fn check(&self, script: &Script, checks: &[Check]) -> Option<Vec<Option<Verdict>>> {
        let mut states = HashMap::<String, TagState>::new();
        for check in checks {
            if let Check::Entry(tags, _) = check {
                states.extend(covering(tags).map(|tag| (tag.into(), TagState::Held)));
            }
        }
        let tags: Vec<String> = states.keys().cloned().collect();
        let (mut first, mut is_in_grace) = (None, false);
        for start in (0..tags.len().max(1)).step_by(CHUNK) {
            let chunk = &tags[start..tags.len().min(start + CHUNK)];
            let (state, marks) = self.try_run::<Vec<i64>>(script, chunk).await?;
            let state_of = |mark| {
                u64::try_from(mark).map_or(TagState::Held, |mark| TagState::Marked(Position(mark)))
            };
            states.extend(chunk.iter().cloned().zip(marks.into_iter().map(state_of)));
            // Marks from two epochs vouch for nothing, and nor do marks that lack format 1's.
            let head = first.get_or_insert(state.head.stamp);
            if head.epoch != state.head.stamp.epoch || state.access == Access::BesideOldRelease {
                return Some(vec![Some(Verdict::Unknown); checks.len()]);
            }
            is_in_grace |= state.access == Access::Grace;
        }
        let head = first?;
        let verdict = |check: &Check| match check {
            Check::Head => Some(Verdict::Valid(head)),
            Check::Entry(tags, stamp) => {
                // The script has counted each floor as a mark.
                let states = covering(tags).map(|tag| states[&*tag]);
                let verdict = judge(*stamp, states, Position(0), head);
                (!is_in_grace || !matches!(verdict, Verdict::Valid(_))).then_some(verdict)
            }
        };
        Some(checks.iter().map(verdict).collect())
    }
}
