//! What a call inherits from the code around it: the cache to use, and the load, write scope and
//! request that it is a part of.

mod collector;
mod dependencies;
pub(crate) mod entered;
mod functions;
mod load_flag;
mod pending;
mod request;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

pub(crate) use self::collector::{Collector, OwnCall, ScopeState};
pub(crate) use self::dependencies::{Dependencies, Sources};
pub use self::functions::{bypass, depends_on, spawn, spawn_blocking, was_hit};
use self::load_flag::LoadFlag;
pub(crate) use self::pending::{AGAIN_AFTER, Doubt, PendingEviction};
pub(crate) use self::request::{RequestState, Writing};
use crate::clock::CacheTime;
use crate::cluster::TagList;
use crate::validity::Stamp;
use crate::{Cache, Tag, Targets};

// Not a tokio task-local, whose future is compiled anew, at length, for each cached body.
thread_local! {
    static CONTEXT: RefCell<Context> = RefCell::default();
    /// Whether `CONTEXT` is set. It has no destructor, so a hit reads it with one instruction.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Default)]
pub(crate) struct Context {
    /// Set by [`Cache::scope`].
    pub cache: Option<Cache>,
    /// What the innermost running cached body is collecting.
    pub dependencies: Option<Arc<Dependencies>>,
    /// What the innermost `#[evicts]` body, `deferred` or transaction is collecting.
    pub writes: Option<Arc<Collector>>,
    /// Set by [`Cache::request`].
    pub request: Option<Arc<RequestState>>,
    /// Whether the request's end may be far from this code's commit: in a task of [`spawn`], or in a
    /// streamed response.
    pub is_distant: bool,
    pub bypass: bool,
    /// Set by [`was_hit`], and raised when a call runs its body.
    pub has_loaded: Option<LoadFlag>,
    /// Set while an entry handle refreshes the call that is about to be made.
    pub refresh: Option<Arc<Refresh>>,
}

/// The tags of an entry handle. `load/refresh.rs` explains the witness.
pub(crate) struct Refresh {
    pub entry: Targets,
    pub witness: Tag,
}

pin_project_lite::pin_project! {
    /// A future that is polled in a context.
    pub(crate) struct Within<F> {
        context: Context,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Within<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _entered = Entered::new(this.context);
        this.future.poll(task)
    }
}

/// Keeps the outer context until the poll ends, by a return or by a panic.
struct Entered<'a> {
    other: &'a mut Context,
    was_inside: bool,
}

impl<'a> Entered<'a> {
    fn new(other: &'a mut Context) -> Self {
        CONTEXT.with_borrow_mut(|current| std::mem::swap(current, other));
        Self {
            other,
            was_inside: IS_INSIDE.replace(true),
        }
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        CONTEXT.with_borrow_mut(|current| std::mem::swap(current, self.other));
        IS_INSIDE.set(self.was_inside);
    }
}

impl Context {
    #[inline]
    pub fn current() -> Self {
        let mut context = match IS_INSIDE.get() {
            true => CONTEXT.with_borrow(Self::clone),
            false => Self::default(),
        };
        if context.cache.is_none() && entered::any() {
            context.cache = entered::current();
        }
        context
    }

    /// The context of a task that works on behalf of the current code.
    fn for_task() -> Self {
        Self {
            writes: None,
            is_distant: true,
            ..Self::current()
        }
    }

    pub fn enter<F: Future>(self, future: F) -> Within<F> {
        Within {
            context: self,
            future,
        }
    }

    /// Runs a closure in this context.
    pub fn in_scope<T>(&mut self, run: impl FnOnce() -> T) -> T {
        let _entered = Entered::new(self);
        run()
    }

    /// The loads that a call made here is a part of, from the innermost outwards.
    pub fn loads(&self) -> impl Iterator<Item = &Dependencies> {
        std::iter::successors(self.dependencies.as_deref(), |load| load.outer.as_deref())
    }

    /// Whether cached calls run their bodies and store nothing.
    #[inline]
    pub fn is_uncached(&self) -> bool {
        self.bypass || self.writes.is_some()
    }

    /// Whether the request has made a write that may not be committed yet.
    #[inline]
    pub fn has_unseen_writes(&self) -> bool {
        (self.request.as_ref()).is_some_and(|request| request.has_unseen_writes())
    }

    /// The context for loading again what the caller has just evicted. In its request, such a load
    /// would count as older than the eviction, and not be stored.
    pub fn after_own_eviction(mut self) -> Self {
        self.request.take_if(|request| !request.has_unseen_writes());
        self
    }

    /// The position and the time at which the request began, if it is one of this cache.
    pub fn request_began(&self, cache: &Cache) -> Option<(Stamp, CacheTime)> {
        self.request.as_ref()?.began(cache)
    }

    /// Whether a write that may not be committed concerns an entry with these tags.
    pub fn is_writing(&self, tags: impl FnOnce() -> TagList) -> bool {
        (self.request.as_ref())
            .is_some_and(|request| request.has_unseen_writes() && request.is_writing(&tags()))
    }

    pub fn choose<'a>(&'a self, option: Option<&'a Cache>) -> &'a Cache {
        choose(option, self.cache.as_ref()).in_this_process()
    }

    /// As `choose`, for a call that outlasts the borrow. The process default is not cloned, since that
    /// would have all threads write to one counter.
    pub fn choose_for_long(&self, option: Option<&Cache>) -> Cow<'static, Cache> {
        match option.or(self.cache.as_ref()) {
            Some(cache) => Cow::Owned(cache.in_this_process().clone()),
            None => Cow::Borrowed(Cache::process_default().in_this_process()),
        }
    }

    pub fn cache(option: Option<&Cache>) -> Cache {
        Self::current().choose(option).clone()
    }

    /// Borrows the scope's cache for a memory hit. Returns `None` where a hit has more to do than return:
    /// in a cached body, a write scope, `bypass`, or a request with uncommitted writes. So it does where
    /// a test's cache may be the default.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn lend_plain_scope() -> Option<Lent> {
        // Unlike `get`, `try_with` is inlined into every caller.
        match IS_INSIDE.try_with(Cell::get).unwrap_or(true) {
            true => Self::lend_from_inside(),
            false => (!entered::any()).then_some(Lent(None)),
        }
    }

    fn lend_from_inside() -> Option<Lent> {
        CONTEXT.with_borrow_mut(|context| {
            let is_plain = context.dependencies.is_none()
                && (context.cache.is_some() || !entered::any())
                && context.refresh.is_none()
                && !context.is_uncached()
                && !context.has_unseen_writes();
            is_plain.then(|| Lent(context.cache.take()))
        })
    }
}

/// The scope's cache, out of the context for the length of a hit. A clone would have all threads
/// write to one counter. Meanwhile a value's `Clone`, `Deserialize` or `Drop` sees no scope.
pub(crate) struct Lent(Option<Cache>);

impl Lent {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn choose<'a>(&'a self, option: Option<&'a Cache>) -> &'a Cache {
        choose(option, self.0.as_ref())
    }
}

impl Drop for Lent {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        fn give_back(cache: Cache) {
            CONTEXT.with_borrow_mut(|context| context.cache = Some(cache));
        }
        if let Some(cache) = self.0.take() {
            give_back(cache);
        }
    }
}

/// The option wins over the scope, and the scope over the default.
#[cfg_attr(not(debug_assertions), inline(always))]
fn choose<'a>(option: Option<&'a Cache>, scope: Option<&'a Cache>) -> &'a Cache {
    option.or(scope).unwrap_or_else(|| Cache::process_default())
}

impl Cache {
    /// The cache that an attribute would use here: the scope's, or else the process default.
    pub fn current() -> Self {
        Context::cache(None)
    }

    /// Runs a future with this cache in place of the default. Tasks inherit it only through
    /// [`spawn`](crate::spawn).
    ///
    /// ```
    /// # use cache_runtime::{Cache, cacheable};
    /// #[cacheable(cluster = none, ttl = "1m")]
    /// async fn roll() -> u128 {
    ///     fastrand::u128(..)
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let (one, other) = (Cache::memory(), Cache::memory());
    /// assert_eq!(one.scope(roll()).await, one.scope(roll()).await);
    /// assert_ne!(one.scope(roll()).await, other.scope(roll()).await);
    /// # }
    /// ```
    pub fn scope<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let cache = Some(self.in_this_process().clone());
        async move {
            Context {
                cache,
                ..Context::current()
            }
            .enter(future)
            .await
        }
    }
}
