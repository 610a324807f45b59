//! Reading entries on the caller's own runtime.
//!
//! Handing a read to the cache's thread and back wakes two threads, which takes as long as Redis
//! does. So one multi-thread runtime gets a connection of its own. It is only a shortcut: at any
//! trouble it is closed, and reads go through the cache's thread, which deals with outages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::RwLock;
use tokio::runtime::{Handle, Id, RuntimeFlavor};

use super::entries::Get;
use super::gather::Gather;
use super::link::Link;
use crate::{clock, worker};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
const NEVER: u64 = u64::MAX;

type Gets = Gather<Get, Option<Bytes>>;

pub(super) struct Reads {
    link: Arc<Link>,
    on_worker: Gets,
    nearby: RwLock<Option<Arc<Lane>>>,
    connect_after: AtomicU64,
}

struct Lane {
    runtime: Id,
    gets: Gets,
    route: Arc<Route>,
}

struct Route {
    link: Link,
    main: Arc<Link>,
    on_worker: Gets,
    /// Of the main link, when this one connected.
    generation: u64,
    is_retired: AtomicBool,
}

impl Reads {
    pub fn new(link: &Arc<Link>) -> Arc<Self> {
        Arc::new(Self {
            link: link.clone(),
            on_worker: super::gather_on(link),
            nearby: RwLock::default(),
            connect_after: 0.into(),
        })
    }

    pub async fn get(self: &Arc<Self>, get: Get) -> Option<Option<Bytes>> {
        let Some(lane) = self.lane() else {
            return self.on_worker.ask(get).await;
        };
        // Each read in progress holds the lane. A lone one has nothing to gain from the gather.
        if Arc::strong_count(&lane) == 2 {
            return lane.route.send(vec![get]).boxed().await.pop()?;
        }
        lane.gets.ask(get).await
    }

    fn lane(self: &Arc<Self>) -> Option<Arc<Lane>> {
        let runtime = Handle::try_current().ok()?;
        // A current-thread runtime may stop between calls, and leave its connection unattended.
        (runtime.runtime_flavor() == RuntimeFlavor::MultiThread).then_some(())?;
        let lane = self.nearby.read().clone().filter(|lane| lane.is_open());
        if lane.is_none() {
            self.connect(&runtime);
        }
        lane.filter(|lane| lane.runtime == runtime.id())
    }

    fn connect(self: &Arc<Self>, runtime: &Handle) {
        let if_due = |after| (after <= clock::precise()).then_some(NEVER);
        if self
            .connect_after
            .fetch_update(Relaxed, Relaxed, if_due)
            .is_err()
        {
            return;
        }
        let lane = runtime.spawn(Lane::open(self.link.clone(), self.on_worker.clone()));
        let reads = self.clone();
        worker::spawn(async move {
            match lane.await {
                // The runtime was built without I/O or timers.
                Err(error) if error.is_panic() => return,
                lane => *reads.nearby.write() = lane.ok().flatten().map(Arc::new),
            }
            reads
                .connect_after
                .store(clock::after(RECONNECT_PAUSE), Relaxed);
        });
    }
}

impl Lane {
    async fn open(main: Arc<Link>, on_worker: Gets) -> Option<Self> {
        let generation = main.generation();
        let link = Link::new(main.endpoint.clone(), &main.channel, main.timeout);
        link.reconnect(CONNECT_LIMIT).await.ok()?;
        let route = Arc::new(Route {
            link,
            main,
            on_worker,
            generation,
            is_retired: false.into(),
        });
        let (runtime, shared) = (Handle::current(), route.clone());
        let gets = Gather::start_on(&runtime, move |gets| {
            let route = shared.clone();
            async move { route.send(gets).await }
        });
        Some(Self {
            runtime: runtime.id(),
            gets,
            route,
        })
    }

    fn is_open(&self) -> bool {
        !self.route.is_retired.load(Relaxed) && self.gets.is_running()
    }
}

impl Route {
    async fn send(&self, gets: Vec<Get>) -> Vec<Option<Option<Bytes>>> {
        let mut sending = Sending {
            route: self,
            gets,
            failed: Some(0),
        };
        let replies = self.link.send_all(&sending.gets).await;
        sending.failed = replies.iter().position(Option::is_none);
        replies
    }
}

/// A lone caller that runs out of time drops its read, so failures are dealt with on drop.
struct Sending<'a> {
    route: &'a Route,
    gets: Vec<Get>,
    failed: Option<usize>,
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        let Route {
            main,
            on_worker,
            generation,
            is_retired,
            ..
        } = self.route;
        // After a failover the main link reconnects, and this one must not stay behind.
        if self.failed.is_some() || main.generation() != *generation {
            is_retired.store(true, Relaxed);
        }
        // The main link finds out for itself whether this is an outage.
        if let Some(index) = self.failed {
            on_worker.tell(self.gets.swap_remove(index));
        }
    }
}
