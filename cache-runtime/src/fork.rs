//! Surviving a `fork`.
//!
//! A child has its parent's memory, but none of its other threads. What it inherits may hold a lock
//! that nobody will release, or wait for a task that nobody runs. So the child leaves all that
//! alone, and makes its own.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError, Weak};

/// Something that a child must not go on using.
pub(crate) trait Inherited: Send + Sync {
    /// Runs in the child before `fork` returns, where it must not lock or allocate.
    fn disown(&self);
}

type Watched = Vec<Weak<dyn Inherited>>;

static GENERATION: AtomicU32 = AtomicU32::new(0);
static WATCHED: Mutex<Watched> = Mutex::new(Vec::new());

thread_local! {
    /// The forking thread holds the list across the fork, so that the child finds it whole.
    static HELD: Cell<Option<MutexGuard<'static, Watched>>> = const { Cell::new(None) };
}

/// How many forks lie between this process and the first one that used the cache.
#[inline]
pub(crate) fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// Has every later child of this process disown `item`.
pub(crate) fn watch(item: Weak<dyn Inherited>) {
    install_handlers();
    let mut watched = lock();
    watched.retain(|item| item.strong_count() > 0);
    watched.push(item);
}

/// A value that each process makes for itself, on first use.
pub(crate) struct PerProcess<T> {
    own: OnceLock<T>,
    child: OnceLock<Box<Self>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self {
            own: OnceLock::new(),
            child: OnceLock::new(),
        }
    }

    pub fn get_or_init(&self, new: impl FnOnce() -> T) -> &T {
        install_handlers();
        let mut slot = self;
        for _ in 0..generation() {
            slot = slot.child.get_or_init(|| Box::new(Self::new()));
        }
        slot.own.get_or_init(new)
    }
}

fn lock() -> MutexGuard<'static, Watched> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn install_handlers() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| _ = pthread_atfork(before, in_parent, in_child));
}

type Handler = extern "C" fn();

#[cfg(unix)]
#[allow(unsafe_code, reason = "the standard library has no hook for a fork")]
// SAFETY: this is the signature that POSIX gives `pthread_atfork`, which accepts any such functions.
unsafe extern "C" {
    safe fn pthread_atfork(before: Handler, parent: Handler, child: Handler) -> std::ffi::c_int;
}

#[cfg(not(unix))]
fn pthread_atfork(_: Handler, _: Handler, _: Handler) {}

extern "C" fn before() {
    let _ = HELD.try_with(|held| held.set(Some(lock())));
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(Cell::take);
}

extern "C" fn in_child() {
    GENERATION.fetch_add(1, Relaxed);
    let Ok(Some(watched)) = HELD.try_with(Cell::take) else {
        return;
    };
    for item in watched.iter().filter_map(Weak::upgrade) {
        item.disown();
        // Dropping it later would take its locks, and act on the parent's connections.
        std::mem::forget(item);
    }
}
