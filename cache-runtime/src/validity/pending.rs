//! Tags that this process holds uncached by itself, while it writes or has an eviction to deliver.

use std::sync::Arc;

use foldhash::HashSet;

use super::{View, log};
use crate::cluster::{TagSet, marked_by};

/// Until it is dropped, the view calls every entry of its tags evicted.
pub(crate) struct Pending {
    view: Arc<View>,
    tags: HashSet<u64>,
}

impl Pending {
    pub fn new(view: &Arc<View>) -> Self {
        Self {
            view: view.clone(),
            tags: HashSet::default(),
        }
    }

    pub fn add(&mut self, tags: &TagSet) {
        self.view.edit(|edit| {
            for tag in marked_by(tags) {
                if self.tags.insert(log::hash(&tag)) {
                    let hash = edit.touch(&tag);
                    *edit.log.pending.entry(hash).or_default() += 1;
                }
            }
        });
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if self.tags.is_empty() {
            return;
        }
        self.view.edit(|edit| {
            for tag in &self.tags {
                if let Some(count) = edit.log.pending.remove(tag).filter(|&count| count > 1) {
                    edit.log.pending.insert(*tag, count - 1);
                }
            }
        });
    }
}
