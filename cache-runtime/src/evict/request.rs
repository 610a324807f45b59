//! The request scope: the promise for one request, whatever holds its transactions.
//!
//! It needs to detect nothing, because any transaction of a request has ended by the time that the
//! response leaves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use compact_str::CompactString;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::change::Receipt;
use super::decide::Doubt;
use super::delayed::MAX_TAGS;
use super::pending::PendingEviction;
use crate::cluster::{TagList, TagSet, covering, marked_by};
use crate::context::Context;
use crate::declared::Writer;
use crate::validity::Stamp;
use crate::{Cache, Tag, clock};

/// One request, for code that cannot use [`Cache::request`] because the request is not one future:
/// a response with a streamed body, for one.
///
/// Dropping it before [`end`](Self::end) evicts at once, and again at doubling delays for 30 s,
/// since a commit may have been on its way.
pub struct Request {
    context: Context,
    /// Absent inside another request, which then does the evicting.
    state: Option<Arc<RequestState>>,
}

/// The part of a request that the calls inside it can reach.
pub(crate) struct RequestState {
    cache: Cache,
    /// The cache's position and time when the request began.
    began: (Stamp, u64),
    /// Whether `Writes::tags` has any, so that a hit need not take the lock.
    has_unseen_writes: AtomicBool,
    writes: Mutex<Writes>,
}

#[derive(Default)]
struct Writes {
    /// The tags that are being written, or were and may not be committed, and by how many calls.
    tags: HashMap<CompactString, u32>,
    evictions: Vec<(Writer, PendingEviction)>,
    has_ended: bool,
}

/// An `#[evicts]` call in progress. Until this is dropped, its request does not cache its tags.
pub(super) struct Writing(Arc<RequestState>, Vec<CompactString>);

impl Request {
    /// Begins a request that uses this cache.
    pub async fn begin(cache: Cache) -> Self {
        let mut context = Context::current();
        let mut state = None;
        let outer = context.request.as_ref();
        if context.is_spawned || !outer.is_some_and(|outer| outer.is_open()) {
            state = Some(Arc::new(RequestState {
                began: (cache.0.request_position().await, clock::precise()),
                cache: cache.clone(),
                has_unseen_writes: AtomicBool::new(false),
                writes: Mutex::default(),
            }));
            (context.request, context.is_spawned) = (state.clone(), false);
        }
        context.cache = Some(cache);
        Self { context, state }
    }

    /// Runs a part of the request.
    pub fn enclose<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        self.context.clone().enter(future)
    }

    /// Runs one poll of a part of the request, such as its response's body.
    pub fn in_scope<T>(&mut self, poll: impl FnOnce() -> T) -> T {
        self.context.in_scope(poll)
    }

    /// Evicts what the request has written so far. Await it before a response's head leaves.
    pub async fn evict(&self) {
        let Some(state) = &self.state else { return };
        let evict = |(writer, eviction): &(_, PendingEviction)| eviction.evict(Some(*writer));
        let receipts = state.writes.lock().evictions.iter().map(evict).collect();
        settle(receipts).await;
    }

    /// Evicts what the request has written, for the last time. An eviction that cannot be delivered
    /// is counted, logged and retried.
    pub async fn end(self) {
        settle(self.close(Doubt::None)).await;
    }

    fn close(&self, doubt: Doubt) -> Vec<Receipt> {
        let evictions = self.state.as_ref().map(|state| {
            let mut writes = state.writes.lock();
            writes.has_ended = true;
            std::mem::take(&mut writes.evictions)
        });
        let mut receipts = Vec::new();
        for (writer, mut eviction) in evictions.into_iter().flatten() {
            // A call that was itself in doubt has scheduled its own repeats.
            let own_doubt = std::mem::replace(&mut eviction.doubt, doubt);
            receipts.push(eviction.evict_and_repeat((doubt == Doubt::None).then_some(writer)));
            eviction.doubt = doubt.max(own_doubt);
            eviction.release_holds(&mut receipts);
        }
        receipts
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.close(Doubt::Serious);
    }
}

async fn settle(receipts: Vec<Receipt>) {
    for receipt in receipts {
        let _ = receipt.settled().await;
    }
}

impl RequestState {
    /// The position and the time that a load in this request starts from, if it is for the request's
    /// cache. The load may use rows that the request read earlier, as a memo or a snapshot holds them.
    pub fn began(&self, cache: &Cache) -> Option<(Stamp, u64)> {
        self.cache.is(cache).then_some(self.began)
    }

    #[inline]
    pub fn has_unseen_writes(&self) -> bool {
        self.has_unseen_writes.load(Relaxed)
    }

    /// Whether a write that may not be committed concerns an entry with these tags.
    pub fn is_writing(&self, tags: &TagList) -> bool {
        let writes = self.writes.lock();
        covering(tags).any(|tag| writes.tags.contains_key(&tag))
    }

    pub(super) fn is_open(&self) -> bool {
        !self.writes.lock().has_ended
    }

    pub(super) fn begin_write(self: &Arc<Self>, tags: &TagSet) -> Writing {
        Writing(self.clone(), self.note(&mut self.writes.lock(), tags))
    }

    /// Takes over an eviction, to make it again at the end. Gives it back if the request has ended.
    pub(super) fn adopt(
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

    /// Returns the tags that it has counted. Past `MAX_TAGS`, that is the one for everything.
    fn note(&self, writes: &mut Writes, tags: &TagSet) -> Vec<CompactString> {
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
