//! The part of a request scope that the calls inside it can reach.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use smol_str::SmolStr;

use super::pending::PendingEviction;
use crate::cache::MAX_TAGS;
use crate::clock::CacheTime;
use crate::cluster::{TagList, TagSet, covering, marked_by};
use crate::declared::Writer;
use crate::validity::Stamp;
use crate::{Cache, Tag};

pub(crate) struct RequestState {
    cache: Cache,
    /// The request around this one, which may hold the transaction.
    pub outer: Option<Arc<Self>>,
    /// The cache's position and time when the request began.
    began: (Stamp, CacheTime),
    /// Whether `Writes::tags` has any, so that a hit need not take the lock.
    has_unseen_writes: AtomicBool,
    writes: Mutex<Writes>,
}

#[derive(Default)]
struct Writes {
    /// The tags that are being written, or were and may not be committed, and by how many calls.
    tags: HashMap<SmolStr, u32>,
    evictions: Vec<(Writer, PendingEviction)>,
    has_ended: bool,
}

/// An `#[evicts]` call in progress. Until this is dropped, its request does not cache its tags.
pub(crate) struct Writing(Arc<RequestState>, Vec<SmolStr>);

impl RequestState {
    pub fn new(cache: Cache, stamp: Stamp, outer: Option<Arc<Self>>) -> Self {
        Self {
            outer,
            began: (stamp, cache.0.clock.now()),
            cache,
            has_unseen_writes: AtomicBool::new(false),
            writes: Mutex::default(),
        }
    }

    /// Visits the evictions that are to be made again.
    pub fn map_evictions<T>(&self, visit: impl FnMut(&(Writer, PendingEviction)) -> T) -> Vec<T> {
        self.writes.lock().evictions.iter().map(visit).collect()
    }

    /// Ends the request, and returns the evictions that are to be made again.
    pub fn close(&self) -> Vec<(Writer, PendingEviction)> {
        let mut writes = self.writes.lock();
        writes.has_ended = true;
        std::mem::take(&mut writes.evictions)
    }

    /// The position and the time that a load in this request starts from, if it is for the request's
    /// cache. The load may use rows that the request read earlier, as a memo or a snapshot holds them.
    pub fn began(&self, cache: &Cache) -> Option<(Stamp, CacheTime)> {
        self.cache.is(cache).then_some(self.began)
    }

    #[inline]
    pub fn has_unseen_writes(&self) -> bool {
        self.has_unseen_writes.load(Relaxed)
            || self
                .outer
                .as_ref()
                .is_some_and(|outer| outer.has_unseen_writes())
    }

    /// Whether a write that may not be committed concerns an entry with these tags.
    pub fn is_writing(&self, tags: &TagList) -> bool {
        std::iter::successors(Some(self), |request| request.outer.as_deref()).any(|request| {
            let writes = request.writes.lock();
            covering(tags).any(|tag| writes.tags.contains_key(&tag))
        })
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.writes.lock().has_ended
    }

    pub(crate) fn begin_write(self: &Arc<Self>, tags: &TagSet) -> Writing {
        Writing(self.clone(), self.note(&mut self.writes.lock(), tags))
    }

    /// Takes over an eviction, to make it again at the end. Gives it back if the request has ended.
    pub(crate) fn adopt(
        &self,
        eviction: PendingEviction,
        writer: Writer,
    ) -> Option<PendingEviction> {
        let mut writes = self.writes.lock();
        if writes.has_ended {
            return Some(eviction);
        }
        self.note(&mut writes, &eviction.all_tags());
        let is_alike = |(other_writer, other): &&mut (Writer, PendingEviction)| {
            *other_writer == writer && other.cache.is(&eviction.cache)
        };
        match writes.evictions.iter_mut().find(is_alike) {
            Some((_, other)) => {
                other.merge(eviction);
                other.tags.widen(MAX_TAGS);
            }
            None => writes.evictions.push((writer, eviction)),
        }
        None
    }

    /// Counts these tags as being written, and returns them. Past `MAX_TAGS` it counts the namespace's
    /// tag instead.
    fn note(&self, writes: &mut Writes, tags: &TagSet) -> Vec<SmolStr> {
        let noted: Vec<_> = match writes.tags.len() + tags.len() > MAX_TAGS {
            true => vec![Tag::everything().as_str().into()],
            false => marked_by(tags).collect(),
        };
        for tag in &noted {
            *writes.tags.entry(tag.clone()).or_default() += 1;
        }
        self.has_unseen_writes
            .store(!writes.tags.is_empty(), Relaxed);
        noted
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        let mut writes = self.0.writes.lock();
        for tag in self.1.drain(..) {
            if let Some(count) = writes.tags.remove(&tag).filter(|&count| count > 1) {
                writes.tags.insert(tag, count - 1);
            }
        }
        (self.0.has_unseen_writes).store(!writes.tags.is_empty(), Relaxed);
    }
}
