//! A cache that came through a `fork`, and the new one that stands in for it.

use std::sync::atomic::Ordering::Relaxed;

use super::{Cache, Core};
use crate::fork::{self, Inherited};

impl Inherited for Core {
    /// The parent confirms evictions that this copy never hears of. Without a lease no memory hit is
    /// served, so the hit itself need not look for a fork.
    fn disown(&self) {
        self.view.lease.end();
    }
}

impl Cache {
    /// This cache, or its replacement if another process built it.
    #[inline]
    pub(crate) fn in_this_process(&self) -> &Self {
        match self.0.generation == fork::generation() {
            true => self,
            false => self.0.replacement.get_or_init(|| self.rebuild()),
        }
    }

    /// An empty cache with the same settings, which connects in the background.
    #[cold]
    fn rebuild(&self) -> Self {
        let settings = self.0.settings.clone();
        let start = |core: Core| {
            core.is_off.store(self.0.is_off.load(Relaxed), Relaxed);
            Self::start(core)
        };
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.0.redis {
            return start(Core::on_redis(settings, redis.store.link.endpoint.clone()));
        }
        start(Core::new(settings))
    }
}
