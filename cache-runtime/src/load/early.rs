//! Reports a write that evicted before its commit, once the backstop has had to heal it.
//!
//! An entry that was loaded in the backstop's window is compared with the next one for its key. If they
//! differ, and no eviction explains that, then the first was loaded before the commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::call::Call;
use super::sample::is_still_valid;
use crate::entry::Entry;
use crate::observe::Event;
use crate::validity::{Proof, Tagged};
use crate::worker;

/// When the table is full, it starts again empty. A faulty write will be caught another time.
const MAX_WATCHED: usize = 4096;
const MAX_REPORTED: usize = 1024;
/// How long a difference waits for the eviction of another write to explain it.
const GRACE: Duration = Duration::from_millis(500);

/// Spares loads the table's lock until this process has first had a provisional entry.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct EarlyEvictions {
    /// The last provisional entry of each key, by its hash.
    watched: Mutex<HashMap<u64, Provisional>>,
    /// The writers that have been logged.
    reported: Mutex<HashSet<Arc<str>>>,
}

struct Provisional {
    digest: u64,
    proof: Proof,
    writer: Arc<str>,
}

impl Call {
    /// Whether `watch_backstop` has anything to do for a new entry.
    #[inline]
    pub(super) fn is_watched(&self, is_provisional: bool) -> bool {
        let has_earlier = || {
            let early = self.core().extensions.get_or_init(EarlyEvictions::default);
            early.watched.lock().contains_key(&self.id.hash)
        };
        self.function().sample && (is_provisional || IS_IN_USE.load(Relaxed) && has_earlier())
    }

    /// Takes note of an entry that is new to this process. `digest` gives a hash of its value. The
    /// future, if there is one, makes a report that a test is waiting for.
    pub(super) fn watch_backstop(
        &self,
        entry: &Entry,
        digest: &dyn Fn() -> Option<u64>,
    ) -> Option<BoxFuture<'static, ()>> {
        let (core, expiry) = (self.core(), &entry.header.expiry);
        if !self.is_watched(expiry.is_provisional) {
            return None;
        }
        let early = core.extensions.get_or_init(EarlyEvictions::default);
        let earlier = early.watched.lock().remove(&entry.header.hash);
        let digest = digest()?;
        let began = expiry.born - expiry.load_time();
        let window = core.view.backstop.window(&entry.tags(), began);
        if let Some(writer) = window.and_then(|window| window.writer) {
            IS_IN_USE.store(true, Relaxed);
            let mut watched = early.watched.lock();
            if watched.len() >= MAX_WATCHED {
                watched.clear();
            }
            let proof = entry.proof();
            let provisional = Provisional {
                digest,
                proof,
                writer,
            };
            watched.insert(entry.header.hash, provisional);
        }
        let is_suspect = |old: &Provisional| old.digest != digest && core.view.is_valid(&old.proof);
        let report = self.report(earlier.filter(is_suspect)?);
        let grace = GRACE.min(core.settings.sample_grace);
        if grace.is_zero() {
            return Some(Box::pin(report));
        }
        worker::spawn(async move {
            tokio::time::sleep(grace).await;
            report.await;
        });
        None
    }

    fn report(&self, stale: Provisional) -> impl Future<Output = ()> + Send + use<> {
        let (cache, function) = (self.cache.clone(), self.function());
        async move {
            let core = &cache.0;
            if !is_still_valid(core, &stale.proof).await {
                return;
            }
            let early = core.extensions.get_or_init(EarlyEvictions::default);
            let mut reported = early.reported.lock();
            if reported.len() < MAX_REPORTED && reported.insert(stale.writer.clone()) {
                tracing::warn!(
                    target: "cache_runtime",
                    mutation = &*stale.writer,
                    function = function.labels().path,
                    "a write evicted before its commit, and an old value was served for about a \
                     second; add `cache_tower::CacheLayer`, or wrap the transaction in \
                     `cache_runtime::deferred`"
                );
            }
            core.observer.count(function, Event::Stale);
        }
    }
}
