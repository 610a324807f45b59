//! An index kept in step with other processes', and the bounded set of them that a process holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cache_runtime::Cache;
use cache_runtime::journal::{Bookmark, Journal, JournalEvent};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use crate::index::{EntryId, Index, Limits};
use crate::meaning::Meaning;

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// Bytes of a shelf beside its entries.
const OVERHEAD: usize = 1024;

/// Identifies a scope with one exact part, embedder and matcher.
pub(crate) type ShelfId = [u8; 32];

/// A change to an index. Applying one twice does no harm.
#[derive(Serialize, Deserialize)]
pub(crate) enum Record {
    Answered(EntryId, Meaning),
    Checked {
        id: EntryId,
        score: f32,
        agreed: bool,
    },
}

pub(crate) struct Shelf {
    journal: Arc<Journal>,
    pub index: RwLock<Index>,
    limits: Limits,
    growth: Arc<AtomicUsize>,
}

impl Shelf {
    /// `None` if nothing can be cached at present.
    pub async fn catch_up(&self) -> Option<Bookmark> {
        let follow = |news: JournalEvent<'_>| match news {
            JournalEvent::Restart => *self.index.write() = Index::default(),
            JournalEvent::Record { bytes, life } => {
                if let Ok(record) = postcard::from_bytes(bytes) {
                    self.apply(record, life);
                }
            }
        };
        self.journal.read(follow).await
    }

    pub async fn publish(&self, since: Bookmark, record: Record, life: Duration) {
        if let Ok(bytes) = postcard::to_stdvec(&record)
            && self.journal.append(since, &bytes).await
        {
            self.apply(record, life);
        }
    }

    fn apply(&self, record: Record, life: Duration) {
        let mut index = self.index.write();
        let before = index.bytes();
        match record {
            Record::Answered(id, meaning) => {
                index.insert(id, meaning, Instant::now() + life, self.limits)
            }
            Record::Checked { id, score, agreed } => index.learn(&id, score, agreed),
        }
        self.growth
            .fetch_add(index.bytes().saturating_sub(before), Relaxed);
    }
}

pub(crate) struct Shelves {
    capacity: usize,
    /// The bytes added since the last sweep.
    growth: Arc<AtomicUsize>,
    state: Mutex<State>,
}

struct State {
    /// With when it was last used. One id has a shelf in each cache that it was asked in.
    shelves: HashMap<ShelfId, Vec<(Arc<Shelf>, Instant)>>,
    swept: Instant,
}

impl Shelves {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            growth: Arc::default(),
            state: Mutex::new(State {
                shelves: HashMap::new(),
                swept: Instant::now(),
            }),
        }
    }

    pub fn get(&self, cache: &Cache, journal: &Arc<Journal>, limits: Limits) -> Arc<Shelf> {
        let now = Instant::now();
        let mut state = self.state.lock();
        if now - state.swept > SWEEP_INTERVAL || self.growth.load(Relaxed) > self.capacity / 4 {
            self.growth.store(0, Relaxed);
            state.sweep(self.capacity - self.capacity / 4, now);
        }
        let shelves = state.shelves.entry(journal.id()).or_default();
        if let Some((shelf, used)) = shelves
            .iter_mut()
            .find(|(shelf, _)| shelf.journal.is_in(cache))
        {
            *used = now;
            return shelf.clone();
        }
        let shelf = Arc::new(Shelf {
            journal: journal.clone(),
            index: RwLock::default(),
            limits,
            growth: self.growth.clone(),
        });
        shelves.push((shelf.clone(), now));
        self.growth.fetch_add(OVERHEAD, Relaxed);
        shelf
    }
}

impl State {
    /// Drops what is evicted or expired, then the least recently used beyond `room` bytes.
    fn sweep(&mut self, mut room: usize, now: Instant) {
        let all = self.shelves.drain().flat_map(|(id, shelves)| {
            shelves
                .into_iter()
                .map(move |(shelf, used)| (id, shelf, used))
        });
        let mut all: Vec<_> = all.collect();
        all.sort_unstable_by_key(|&(_, _, used)| std::cmp::Reverse(used));
        for (id, shelf, used) in all {
            shelf.index.write().remove_expired(now);
            let bytes = shelf.index.read().bytes();
            // A caller that holds it is about to add an answer, which must land in a shelf that can be found.
            let is_in_use = Arc::strong_count(&shelf) > 1;
            if is_in_use || (bytes > 0 && bytes + OVERHEAD <= room && !shelf.journal.is_evicted()) {
                room = room.saturating_sub(bytes + OVERHEAD);
                self.shelves.entry(id).or_default().push((shelf, used));
            }
        }
        self.swept = now;
    }
}
