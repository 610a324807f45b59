//! The request scope: the promise for one request, whatever holds its transactions.
//!
//! It needs to detect nothing, because any transaction of a request has ended by the time that the
//! response leaves.

use std::sync::Arc;
use std::time::Duration;

use crate::backend::Receipt;
use crate::cache::Core;
use crate::context::{Context, Doubt, PendingEviction, RequestState};
use crate::validity::Stamp;
use crate::{Cache, worker};

/// How long a process's first request waits to learn its position.
const FIRST_POSITION: Duration = Duration::from_millis(100);

/// One request, for code that cannot use [`Cache::request`] because the request is not one future:
/// a response with a streamed body, for one.
///
/// Dropping it before [`end`](Self::end) evicts at once, and again at doubling delays for 30 s,
/// since a commit may have been on its way.
pub struct Request {
    context: Context,
    state: Arc<RequestState>,
}

impl Request {
    /// Begins a request that uses this cache.
    pub async fn begin(cache: Cache) -> Self {
        let cache = cache.in_this_process().clone();
        let mut context = Context::current();
        let outer = context.request.take().filter(|outer| outer.is_open());
        let stamp = position(&cache.0).await;
        let state = Arc::new(RequestState::new(cache.clone(), stamp, outer));
        (context.request, context.is_distant) = (Some(state.clone()), false);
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
    ///
    /// The end may then be far off, so a later write through a known transaction keeps its clusters
    /// uncached, as it does outside a request.
    pub async fn evict(&mut self) {
        self.context.is_distant = true;
        let evict = |(writer, eviction): &(_, PendingEviction)| eviction.evict(Some(*writer));
        settle(self.state.map_evictions(evict)).await;
    }

    /// Evicts what the request has written, for the last time. An eviction that cannot be delivered
    /// is counted, logged and retried.
    pub async fn end(self) {
        settle(self.close(Doubt::None)).await;
    }

    fn close(&self, doubt: Doubt) -> Vec<Receipt> {
        let mut receipts = Vec::new();
        for (writer, mut eviction) in self.state.close() {
            if let Some(outer) = &self.state.outer {
                let again = PendingEviction::new(eviction.cache.clone(), eviction.all_tags());
                outer.adopt(again, writer);
            }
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

/// The position at which a request begins. A process that has never read has none of its own, and
/// asks for one briefly, so that even its first request can store what it loads.
async fn position(core: &Core) -> Stamp {
    if !core.view.has_followed() {
        core.coordinator.begin_reading();
        if core.coordinator.is_up()
            && let Ok(Ok(head)) = worker::timeout(FIRST_POSITION, core.coordinator.head()).await
        {
            return head;
        }
    }
    core.view.head()
}
