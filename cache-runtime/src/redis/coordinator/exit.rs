//! Giving leases back when the process exits without `shutdown`, so that no write waits for it.

use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::follower::Follower;
use crate::fork::PerProcess;

/// The most that an exit is delayed by. A row that is left behind delays one write.
const LIMIT: Duration = Duration::from_millis(200);

/// The child of a `fork` has a list of its own, since its parent's leases are not its to give back.
fn followers() -> MutexGuard<'static, Vec<Weak<Follower>>> {
    static FOLLOWERS: PerProcess<Mutex<Vec<Weak<Follower>>>> = PerProcess::new();
    let followers = FOLLOWERS.get_or_init(Mutex::default).lock();
    followers.unwrap_or_else(PoisonError::into_inner)
}

#[allow(unsafe_code, reason = "the standard library has no hook for an exit")]
// SAFETY: this is the signature that ISO C gives `atexit`, which accepts any such function.
unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> std::ffi::c_int;
}

pub(super) fn leave_at_exit(follower: &Arc<Follower>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| _ = atexit(leave));
    let mut followers = followers();
    followers.retain(|follower| follower.strong_count() > 0);
    followers.push(Arc::downgrade(follower));
}

/// The cache's own thread is still running, and sends the scripts.
extern "C" fn leave() {
    let followers: Vec<_> = followers().iter().filter_map(Weak::upgrade).collect();
    followers.iter().for_each(|follower| follower.stop());
    let began = Instant::now();
    while followers.iter().any(|follower| follower.is_following()) && began.elapsed() < LIMIT {
        std::thread::sleep(Duration::from_micros(200));
    }
}
