//! Giving leases back when the process exits without `shutdown`, so that no write waits for it,
//! and storing the entries that are still on their way.

use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::follower::Follower;
use crate::backend::{Backlog, WeakBacklog};
use crate::fork::PerProcess;

/// The most that an exit is delayed by. A row that is left behind delays one write.
const LIMIT: Duration = Duration::from_millis(200);

type Caches = Vec<(Weak<Follower>, WeakBacklog)>;

/// The child of a `fork` has a list of its own, since its parent's leases are not its to give back.
fn caches() -> MutexGuard<'static, Caches> {
    static CACHES: PerProcess<Mutex<Caches>> = PerProcess::new();
    let caches = CACHES.get_or_init(Mutex::default).lock();
    caches.unwrap_or_else(PoisonError::into_inner)
}

#[allow(unsafe_code, reason = "the standard library has no hook for an exit")]
// SAFETY: this is the signature that ISO C gives `atexit`, which accepts any such function.
unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> std::ffi::c_int;
}

pub(super) fn leave_at_exit(follower: &Arc<Follower>, backlog: &Backlog) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| _ = atexit(leave));
    let mut caches = caches();
    caches.retain(|(follower, backlog)| follower.strong_count() > 0 || backlog.upgrade().is_some());
    caches.push((Arc::downgrade(follower), backlog.downgrade()));
}

/// The cache's own thread is still running, and sends the scripts.
extern "C" fn leave() {
    let followers: Vec<_> = caches()
        .iter()
        .filter_map(|cache| cache.0.upgrade())
        .collect();
    let backlogs: Vec<_> = caches()
        .iter()
        .filter_map(|cache| cache.1.upgrade())
        .collect();
    followers.iter().for_each(|follower| follower.stop());
    let is_following = || followers.iter().any(|follower| follower.is_following());
    let began = Instant::now();
    while (is_following() || !backlogs.iter().all(Backlog::is_empty)) && began.elapsed() < LIMIT {
        std::thread::sleep(Duration::from_micros(200));
    }
}
