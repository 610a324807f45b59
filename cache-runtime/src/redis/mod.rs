//! The Redis backend. Its tasks run on the cache's own thread.
//!
//! `connection` gets commands to Redis, `store` shares entries, and `coordinator` orders evictions.

pub(crate) mod connection;
pub(crate) mod coordinator;
mod keys;
pub(crate) mod server_stats;
pub(crate) mod store;

use std::sync::Arc;

use self::connection::{Endpoint, Link};
use self::coordinator::{Control, RedisCoordinator};
pub(crate) use self::keys::{Keys, has_set};
use self::store::RedisStore;
use crate::observe::Observer;
use crate::settings::Settings;
use crate::validity::View;
use crate::worker;

/// Both halves of the backend, which the features that keep keys of their own also use.
pub(crate) struct Redis {
    pub coordinator: Arc<RedisCoordinator>,
    pub store: Arc<RedisStore>,
}

impl Redis {
    pub fn start(
        endpoint: Endpoint,
        settings: &Settings,
        view: Arc<View>,
        observer: Arc<Observer>,
    ) -> Self {
        let control = Arc::new(Control::new(endpoint.clone(), settings, view.clone()));
        let link = Arc::new(Link::new(endpoint, &control.keys.channel, settings.timeout));
        let clock = control.clock.clone();
        let store = RedisStore::start(link, settings, clock, view, observer.clone());
        worker::spawn(server_stats::poll(&control, &store.link, &observer));
        let coordinator = RedisCoordinator::start(control, &store, settings, observer);
        Self {
            coordinator: Arc::new(coordinator),
            store: Arc::new(store),
        }
    }
}
