//! Asking Redis for the marks of some tags, for a process whose own copy of them cannot judge an entry.

use std::collections::HashMap;

use super::control::{Access, CHUNK, Control};
use crate::backend::Standing;
use crate::cluster::{TagList, covering};
use crate::redis::connection::Script;
use crate::validity::{Position, TagState};

impl Control {
    /// The standing of each list of tags, by a script that reads marks as `check.lua` does.
    pub async fn check(&self, script: &Script, lists: &[TagList]) -> Option<Vec<Standing>> {
        // `None` stands for a hold. The script has counted each floor as a mark.
        let mut marks: HashMap<String, Option<u64>> = (lists.iter().flat_map(covering))
            .map(|tag| (tag.into(), None))
            .collect();
        let tags: Vec<String> = marks.keys().cloned().collect();
        let (mut first, mut is_in_grace) = (None, false);
        for chunk in tags.chunks(CHUNK) {
            let (state, found) = self.try_run::<Vec<i64>>(script, chunk).await?;
            let found = found.into_iter().map(|mark| u64::try_from(mark).ok());
            marks.extend(chunk.iter().cloned().zip(found));
            // Marks from two epochs vouch for nothing, and nor do marks that lack format 1's.
            let head = first.get_or_insert(state.head.stamp);
            if head.epoch != state.head.stamp.epoch || state.access == Access::BesideOldRelease {
                return Some(vec![Standing::Unknown; lists.len()]);
            }
            is_in_grace |= state.access == Access::Grace;
        }
        let standing = |list: &TagList| {
            let latest = covering(list).try_fold(0, |last, tag| Some(marks[&*tag]?.max(last)));
            Some(Standing::Known {
                head: first?,
                state: latest.map_or(TagState::Held, |mark| TagState::Marked(Position(mark))),
                is_in_grace,
            })
        };
        lists.iter().map(standing).collect()
    }
}
