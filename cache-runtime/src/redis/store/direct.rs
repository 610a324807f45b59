//! Sending a call's requests from the caller's own runtime.
//!
//! Handing a request to the cache's thread and back wakes two threads, which takes as long as Redis
//! does. So one multi-thread runtime gets a connection of its own. It is only a shortcut: at any
//! trouble it is closed, and requests go through the cache's thread, which deals with outages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::RwLock;
use tokio::runtime::{Handle, Id, RuntimeFlavor};

use super::entries::Get;
use super::locks::Take;
use crate::clock::{self, AtomicTime, Instant, Monotonic};
use crate::redis::connection::{Batcher, Link, Request};
use crate::worker;

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

type Queue<R> = Batcher<R, <R as Request>::Reply>;

/// One for each request that a caller waits for.
struct Queues {
    gets: Queue<Get>,
    takes: Queue<Take>,
}

pub(super) struct DirectConnection {
    link: Arc<Link>,
    on_worker: Queues,
    current: RwLock<Option<Arc<Local>>>,
    connect_after: AtomicTime<Monotonic>,
}

/// The connection of one of the application's runtimes.
struct Local {
    runtime: Id,
    queues: Queues,
    route: Arc<Route>,
}

struct Route {
    link: Link,
    main: Arc<Link>,
    on_worker: Queue<Get>,
    /// The generations of both links when this route connected, by which a reconnection is noticed.
    generations: [u64; 2],
    is_retired: AtomicBool,
}

impl DirectConnection {
    pub fn new(link: &Arc<Link>) -> Arc<Self> {
        Arc::new(Self {
            link: link.clone(),
            on_worker: Queues {
                gets: link.batcher(),
                takes: link.batcher(),
            },
            current: RwLock::default(),
            connect_after: AtomicTime::default(),
        })
    }

    /// Here and below, `None` means that Redis did not answer or refused.
    pub async fn get(self: &Arc<Self>, get: Get) -> Option<Option<Bytes>> {
        self.link.is_up().then_some(())?;
        let Some(local) = self.local() else {
            return self.on_worker.gets.ask(get).await;
        };
        // Each request in progress holds the `Arc`. A lone read has nothing to gain from a queue. A
        // lock attempt does: the queue sees it through if its caller is cancelled.
        if Arc::strong_count(&local) == 2 {
            return local.route.send(vec![get]).boxed().await.pop()?;
        }
        local.queues.gets.ask(get).await
    }

    pub async fn take(self: &Arc<Self>, take: Take) -> Option<<Take as Request>::Reply> {
        match self.local() {
            Some(local) => local.queues.takes.ask(take).await,
            None => self.on_worker.takes.ask(take).await,
        }
    }

    fn local(self: &Arc<Self>) -> Option<Arc<Local>> {
        let runtime = Handle::try_current().ok()?;
        // A current-thread runtime may stop between calls, and leave its connection unattended.
        (runtime.runtime_flavor() == RuntimeFlavor::MultiThread).then_some(())?;
        self.link.is_up().then_some(())?;
        let local = self.current.read().clone().filter(|local| local.is_open());
        if local.is_none() {
            self.connect(&runtime);
        }
        local.filter(|local| local.runtime == runtime.id())
    }

    fn connect(self: &Arc<Self>, runtime: &Handle) {
        let due = self.connect_after.get();
        if due > clock::precise() || !self.connect_after.replace_if(due, Instant::NEVER) {
            return;
        }
        let local = runtime.spawn(Local::open(self.link.clone(), self.on_worker.gets.clone()));
        let direct = self.clone();
        worker::spawn(async move {
            match local.await {
                // The runtime was built without I/O or timers.
                Err(error) if error.is_panic() => return,
                local => *direct.current.write() = local.ok().flatten().map(Arc::new),
            }
            direct.connect_after.set(clock::after(RECONNECT_PAUSE));
        });
    }
}

impl Local {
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
        Batcher::start_on(&Handle::current(), move |requests| {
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
