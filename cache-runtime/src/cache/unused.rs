//! Warns of a cache on Redis that nothing installs or uses. The calls that were meant for it go to a
//! cache in the process, which works, but never hears of other processes' evictions.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Cache, Core, DEFAULT};
use crate::observe::Observer;
use crate::worker;

/// How many seconds a program has to install the cache, call with it, or hand a clone to something.
const PATIENCE: u32 = 30;

pub(super) fn watch(Cache(core): &Cache) {
    let (namespace, observer) = (core.settings.namespace.clone(), core.observer.clone());
    let core = Arc::downgrade(core);
    worker::spawn(async move {
        if let Some(sign) = sign_of_mistake(core, &observer).await {
            tracing::warn!(
                namespace,
                "a cache was connected to Redis but never installed or used, and {sign}: call \
                 `install()` on it before the first cached call"
            );
        }
    });
}

/// `None` once the cache is in use.
async fn sign_of_mistake(core: Weak<Core>, observer: &Observer) -> Option<&'static str> {
    for _ in 0..PATIENCE {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if !observer.functions().is_empty() || !observer.kinds.lock().is_empty() {
            return None;
        }
        match DEFAULT.get() {
            _ if core.strong_count() == 0 => return Some("it has been dropped"),
            Some(Cache(default)) if Arc::as_ptr(default) == core.as_ptr() => return None,
            Some(Cache(default)) if !default.is_shared() => {
                return Some("calls go to a cache in this process, which is not shared");
            }
            _ => {}
        }
    }
    (core.strong_count() == 1).then_some("no call has reached it")
}
