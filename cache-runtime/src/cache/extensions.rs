//! What features keep in a cache, so that the cache need not name them.

use std::any::{Any, TypeId};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::{Mutex, RwLock};

use crate::Error;

/// Work that must be done before a cache shuts down, while it can still evict.
pub(crate) trait ShutdownHook: Send + Sync {
    fn run(&self) -> BoxFuture<'_, Result<(), Error>>;
}

#[derive(Default)]
pub(crate) struct Extensions {
    states: RwLock<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    hooks: Mutex<Vec<Weak<dyn ShutdownHook>>>,
}

impl Extensions {
    /// The cache's one value of this type.
    pub fn get_or_init<T: Any + Send + Sync>(&self, new: impl FnOnce() -> T) -> Arc<T> {
        let known = self.states.read().get(&TypeId::of::<T>()).cloned();
        let state = known.unwrap_or_else(|| {
            let mut states = self.states.write();
            let state = states.entry(TypeId::of::<T>());
            state.or_insert_with(|| Arc::new(new())).clone()
        });
        state.downcast().expect("it is filed under its type")
    }

    pub fn before_shutdown(&self, hook: Weak<dyn ShutdownHook>) {
        let mut hooks = self.hooks.lock();
        hooks.retain(|hook| hook.strong_count() > 0);
        hooks.push(hook);
    }

    pub(super) async fn run_hooks(&self) -> Result<(), Error> {
        let hooks: Vec<_> = self.hooks.lock().iter().filter_map(Weak::upgrade).collect();
        let runs: Vec<_> = hooks.iter().map(|hook| hook.run()).collect();
        join_all(runs).await.into_iter().collect()
    }
}
