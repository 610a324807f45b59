//! Sending a call's requests from the caller's own runtime.
//!
//! Handing a request to the cache's thread and back wakes two threads, which takes as long as Redis
//! does. So one multi-thread runtime gets a connection of its own. It is only a shortcut: at any
//! trouble it is closed, and requests go through the cache's thread, which deals with outages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::RwLock;
use tokio::runtime::{Handle, Id, RuntimeFlavor};

use super::entries::{Get, Store};
use super::gather::Gather;
use super::link::Link;
use super::locks::Take;
use super::request::Request;
use crate::{clock, worker};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// A larger one is stored by the cache's thread, so that reads do not wait behind it.
const MAX_RECORD: usize = 64 << 10;
const NEVER: u64 = u64::MAX;

type Queue<R> = Gather<R, <R as Request>::Reply>;

/// One for each request that a caller waits for.
struct Queues {
    gets: Queue<Get>,
    takes: Queue<Take>,
    stores: Queue<Store>,
}

pub(super) struct Lanes {
    link: Arc<Link>,
    on_worker: Queues,
    nearby: RwLock<Option<Arc<Lane>>>,
    connect_after: AtomicU64,
}

struct Lane {
    runtime: Id,
    queues: Queues,
    route: Arc<Route>,
}

struct Route {
    link: Link,
    main: Arc<Link>,
    on_worker: Queue<Get>,
    /// Of the two links, when this one connected.
    generations: [u64; 2],
    is_retired: AtomicBool,
}

impl Lanes {
    pub fn new(link: &Arc<Link>) -> Arc<Self> {
        Arc::new(Self {
            link: link.clone(),
            on_worker: Queues {
                gets: link.gather(),
                takes: link.gather(),
                stores: link.gather(),
            },
            nearby: RwLock::default(),
            connect_after: 0.into(),
        })
    }

    /// Here and below, `None` means that Redis did not answer or refused.
    pub async fn get(self: &Arc<Self>, get: Get) -> Option<Option<Bytes>> {
        self.link.is_up().then_some(())?;
        let Some(lane) = self.lane() else {
            return self.on_worker.gets.ask(get).await;
        };
        // Each request in progress holds the lane. A lone read has nothing to gain from a queue. A
        // write does: the queue sees it through if its caller is cancelled.
        if Arc::strong_count(&lane) == 2 {
            return lane.route.send(vec![get]).boxed().await.pop()?;
        }
        lane.queues.gets.ask(get).await
    }

    pub async fn take(self: &Arc<Self>, take: Take) -> Option<<Take as Request>::Reply> {
        let lane = self.lane();
        self.queues(&lane).takes.ask(take).await
    }

    pub async fn store(self: &Arc<Self>, store: Store) -> Option<()> {
        let lane = self.lane().filter(|_| store.record.len() <= MAX_RECORD);
        self.queues(&lane).stores.ask(store).await
    }

    fn queues<'a>(&'a self, lane: &'a Option<Arc<Lane>>) -> &'a Queues {
        lane.as_ref().map_or(&self.on_worker, |lane| &lane.queues)
    }

    fn lane(self: &Arc<Self>) -> Option<Arc<Lane>> {
        let runtime = Handle::try_current().ok()?;
        // A current-thread runtime may stop between calls, and leave its connection unattended.
        (runtime.runtime_flavor() == RuntimeFlavor::MultiThread).then_some(())?;
        self.link.is_up().then_some(())?;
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
        let lane = runtime.spawn(Lane::open(self.link.clone(), self.on_worker.gets.clone()));
        let lanes = self.clone();
        worker::spawn(async move {
            match lane.await {
                // The runtime was built without I/O or timers.
                Err(error) if error.is_panic() => return,
                lane => *lanes.nearby.write() = lane.ok().flatten().map(Arc::new),
            }
            lanes
                .connect_after
                .store(clock::after(RECONNECT_PAUSE), Relaxed);
        });
    }
}

impl Lane {
    async fn open(main: Arc<Link>, on_worker: Queue<Get>) -> Option<Self> {
        let generation = main.generation();
        let link = Link::new(main.endpoint.clone(), &main.channel, main.timeout);
        link.reconnect(CONNECT_LIMIT).await.ok()?;
        let route = Arc::new(Route {
            generations: [link.generation(), generation],
            link,
            main,
            on_worker,
            is_retired: false.into(),
        });
        Some(Self {
            runtime: Handle::current().id(),
            queues: Queues {
                gets: route.queue(),
                takes: route.queue(),
                stores: route.queue(),
            },
            route,
        })
    }

    fn is_open(&self) -> bool {
        !self.route.is_retired.load(Relaxed) && self.queues.gets.is_running()
    }
}

impl Route {
    fn queue<R: Request>(self: &Arc<Self>) -> Queue<R> {
        let route = self.clone();
        Gather::start_on(&Handle::current(), move |requests| {
            let route = route.clone();
            async move { route.send(requests).await }
        })
    }

    async fn send<R: Request>(&self, requests: Vec<R>) -> Vec<Option<R::Reply>> {
        let mut sending = Sending {
            route: self,
            unanswered: requests.first().map(R::key),
        };
        let replies = self.link.send_all(&requests).await;
        // A refusal, such as that of a full server, leaves the connection as it was.
        let [own, main] = self.generations;
        let is_cut = self.link.generation() != own;
        let failed = replies.iter().position(Option::is_none).filter(|_| is_cut);
        sending.unanswered = failed.map(|index| requests[index].key());
        // After a failover the main link reconnects, and this one must not stay behind.
        if is_cut || self.main.generation() != main {
            self.is_retired.store(true, Relaxed);
        }
        replies
    }
}

/// A lone caller that runs out of time drops its request, so failures are dealt with on drop.
struct Sending<'a> {
    route: &'a Route,
    unanswered: Option<&'a str>,
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.unanswered {
            self.route.is_retired.store(true, Relaxed);
            // The main link finds out for itself whether this is an outage.
            self.route.on_worker.tell(Get(key.into()));
        }
    }
}
