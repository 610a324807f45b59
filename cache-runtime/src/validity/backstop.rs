//! The backstop against an eviction that came before its commit.
//!
//! An eviction whose commit nobody saw opens a window on its tags. A load that begins in the window
//! may have read the old row, so its entry ends when the window does. The readers apply this by
//! themselves, so it needs no second eviction, and outlives the writer.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::lease::LEASE;
use super::log::{hash, hashes};
use crate::clock::CacheTime;
use crate::cluster::TagList;

/// How long after an eviction has returned its commit may come.
pub(crate) const LOCAL_WINDOW: Duration = Duration::from_secs(1);
/// With Redis, an eviction can return up to a lease after its window has opened.
pub(crate) const SHARED_WINDOW: Duration = LOCAL_WINDOW.saturating_add(LEASE);

#[derive(Clone, Debug)]
pub(crate) struct Window {
    /// When the window closes.
    pub until: CacheTime,
    /// The function whose eviction opened it, if that is still known.
    pub writer: Option<Arc<str>>,
}

pub(crate) struct Backstop(Mutex<Windows>);

struct Windows {
    /// By the tag's hash. Closed windows stay, for the slow loads that began in them.
    by_tag: HashMap<u64, Window>,
    capacity: usize,
    /// When the last window closes.
    latest: CacheTime,
    /// When the last of the windows that were forgotten closes.
    forgotten: CacheTime,
}

impl Backstop {
    /// It keeps a quarter as many windows as the log keeps marks.
    pub fn new(max_marks: usize) -> Self {
        Self(Mutex::new(Windows {
            by_tag: HashMap::default(),
            capacity: (max_marks / 4).max(1024),
            latest: CacheTime::default(),
            forgotten: CacheTime::default(),
        }))
    }

    /// Call it before the eviction's marks are applied.
    pub fn open(
        &self,
        tags: impl Iterator<Item = impl AsRef<str>>,
        writer: &str,
        until: CacheTime,
    ) {
        let writer = Some(Arc::from(writer));
        let window = Window { until, writer };
        let mut windows = self.0.lock();
        windows.latest = windows.latest.max(until);
        for tag in tags {
            let known = windows.by_tag.entry(hash(tag.as_ref()));
            let known = known.or_insert_with(|| window.clone());
            if known.until < until {
                known.clone_from(&window);
            }
        }
        if windows.by_tag.len() > windows.capacity {
            windows.forget_older_half();
        }
    }

    /// The window that bounds the life of an entry with these tags, whose load began at `started`.
    pub fn window(&self, tags: &TagList, started: CacheTime) -> Option<Window> {
        let windows = self.0.lock();
        if windows.latest <= started {
            return None;
        }
        let forgotten = Window {
            until: windows.forgotten,
            writer: None,
        };
        let known = (hashes(tags.as_text()).into_iter()).filter_map(|tag| windows.by_tag.get(&tag));
        let last = known.chain([&forgotten]).max_by_key(|window| window.until);
        last.filter(|window| window.until > started).cloned()
    }
}

impl Windows {
    fn forget_older_half(&mut self) {
        let mut ends: Vec<_> = self.by_tag.values().map(|window| window.until).collect();
        let middle = ends.len() / 2;
        let limit = *ends.select_nth_unstable(middle).1;
        self.by_tag.retain(|_, window| window.until > limit);
        self.forgotten = self.forgotten.max(limit);
    }
}
