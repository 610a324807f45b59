//! Sending a call's requests from the caller's own runtime.
//!
//! Handing a request to the cache's thread and back wakes two threads, which takes as long as Redis
//! does. So one multi-thread runtime gets a connection of its own. It is only a shortcut: at any
//! trouble it is closed, and requests go through the cache's thread, which deals with outages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, Either};
use tokio::runtime::{Handle, Id, RuntimeFlavor};
use tokio::sync::oneshot;

use super::claims::{PlainTake, Take};
use super::entries::Get;
use crate::clock::{self, AtomicTime, Instant, Monotonic};
use crate::read_mostly::ReadMostly;
use crate::redis::connection::{Batcher, Link, Request};
use crate::worker;

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

type Queue<R> = Batcher<R, <R as Request>::Reply>;

/// One for each request that a caller waits for.
struct Queues {
    gets: Queue<Get>,
    takes: Queue<Take>,
    plain_takes: Queue<PlainTake>,
}

pub(super) struct DirectConnection {
    link: Arc<Link>,
    on_worker: Queues,
    current: ReadMostly<Option<Local>>,
    connect_after: AtomicTime<Monotonic>,
}

/// The connection of one of the application's runtimes.
struct Local {
    runtime: Id,
    queues: Queues,
    route: Arc<Route>,
    /// A task on the runtime has the other end, so it closes when the runtime shuts down.
    alive: oneshot::Sender<()>,
}

struct Route {
    link: Link,
    main: Arc<Link>,
    on_worker: Queue<Get>,
    /// The generations of both links when this route connected, by which a reconnection is noticed.
    generations: [u64; 2],
    is_retired: AtomicBool,
    /// Whether a read is on its way that did not go through the queue.
    has_lone_read: AtomicBool,
}

impl DirectConnection {
    pub fn new(link: &Arc<Link>) -> Arc<Self> {
        Arc::new(Self {
            link: link.clone(),
            on_worker: Queues {
                gets: link.batcher(),
                takes: link.batcher(),
                plain_takes: link.batcher(),
            },
            current: ReadMostly::default(),
            connect_after: AtomicTime::default(),
        })
    }

    /// Here and below, `None` means that Redis did not answer or refused.
    pub fn get(self: &Arc<Self>, get: Get) -> impl Future<Output = Option<Option<Bytes>>> + use<> {
        self.with_local(|local| match local {
            // A lone read has nothing to gain from a queue. A claim does: the queue sees it through
            // if its caller is cancelled.
            Some(local) if let Some(lone) = local.take_lone_turn() => {
                let read: BoxFuture<_> = Box::pin(lone.read(get));
                Either::Left(read)
            }
            Some(local) => Either::Right(local.queues.gets.ask(get)),
            None => Either::Right(self.on_worker.gets.ask(get)),
        })
    }

    pub fn take(
        self: &Arc<Self>,
        take: Take,
    ) -> impl Future<Output = Option<<Take as Request>::Reply>> + use<> {
        self.with_local(|local| self.queues(local).takes.ask(take))
    }

    pub fn take_plainly(
        self: &Arc<Self>,
        take: PlainTake,
    ) -> impl Future<Output = Option<<Take as Request>::Reply>> + use<> {
        self.with_local(|local| self.queues(local).plain_takes.ask(take))
    }

    fn queues<'a>(&'a self, local: Option<&'a Local>) -> &'a Queues {
        local.map_or(&self.on_worker, |local| &local.queues)
    }

    /// Lends the connection of the caller's runtime, if it has one.
    fn with_local<T>(self: &Arc<Self>, act: impl FnOnce(Option<&Local>) -> T) -> T {
        // A current-thread runtime may stop between calls, and leave its connection unattended.
        let is_attended = |runtime: &Handle| runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
        let runtime = Handle::try_current().ok().filter(is_attended);
        let Some(runtime) = runtime.filter(|_| self.link.is_up()) else {
            return act(None);
        };
        let current = self.current.read();
        let local = current.as_ref().filter(|local| local.is_open());
        if local.is_none() {
            self.connect(&runtime);
        }
        act(local.filter(|local| local.runtime == runtime.id()))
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
                local => *direct.current.write() = local.ok().flatten(),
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
            has_lone_read: false.into(),
        });
        let (alive, watched) = oneshot::channel();
        tokio::spawn(watched);
        Some(Self {
            alive,
            runtime: Handle::current().id(),
            queues: Queues {
                gets: route.queue(),
                takes: route.queue(),
                plain_takes: route.queue(),
            },
            route,
        })
    }

    fn is_open(&self) -> bool {
        !self.route.is_retired.load(Relaxed) && !self.alive.is_closed()
    }

    fn take_lone_turn(&self) -> Option<LoneRead> {
        let is_taken = &self.route.has_lone_read;
        let is_free = !self.queues.gets.is_busy() && !is_taken.load(Relaxed);
        (is_free && !is_taken.swap(true, Relaxed)).then(|| LoneRead(self.route.clone()))
    }
}

struct LoneRead(Arc<Route>);

impl LoneRead {
    async fn read(self, get: Get) -> Option<Option<Bytes>> {
        self.0.send(vec![get]).await.pop()?
    }
}

impl Drop for LoneRead {
    fn drop(&mut self) {
        self.0.has_lone_read.store(false, Relaxed);
    }
}

impl Route {
    fn queue<R: Request>(self: &Arc<Self>) -> Queue<R> {
        let route = self.clone();
        Batcher::start_on(&Handle::current(), R::BATCH, move |requests| {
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
