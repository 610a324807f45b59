//! Sending a call's requests from the caller's own runtime.
//!
//! Handing a request to the cache's thread and back wakes two threads, which takes as long as Redis
//! does. So one multi-thread runtime gets connections of its own. They are only a shortcut: when one
//! fails or is too slow both are retired, and requests go through the cache's thread, which deals with outages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::{Handle, Id, RuntimeFlavor};
use tokio::sync::oneshot;

use super::claims::{PlainTake, Take};
use super::entries::Get;
use super::mget::Mget;
use crate::backend::{Address, SharedRead};
use crate::clock::{self, AtomicTime, Instant, Monotonic};
use crate::read_mostly::ReadMostly;
use crate::redis::connection::{BareSocket, Batcher, Link, Request, back_off};
use crate::worker;

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// Connections that have lasted for this long are replaced without counting as a failure.
const STEADY: Duration = Duration::from_secs(10);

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
    /// The attempts to connect since connections were last steady.
    attempts: AtomicU32,
}

/// The connection of one of the application's runtimes.
struct Local {
    runtime: Id,
    queues: Queues,
    /// Absent if the keys are spread over shards.
    mget: Option<Mget>,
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
            attempts: AtomicU32::new(0),
        })
    }

    /// Here and below, `None` means that Redis did not answer or refused.
    pub fn get(self: &Arc<Self>, get: Get) -> impl Future<Output = Option<Option<Bytes>>> + use<> {
        self.with_local(|local| self.queues(local).gets.ask(get))
    }

    /// As [`Store::get_in_time`](crate::backend::Store::get_in_time), for a record of at most about `size` bytes.
    pub fn get_in_time(self: &Arc<Self>, address: &Address, size: usize) -> Option<SharedRead> {
        self.with_local(|local| local?.mget.as_ref()?.get(address, size))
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

    /// Sends later requests through the cache's thread, until the runtime has connected again.
    pub fn retire(&self) {
        if let Some(local) = &*self.current.read() {
            local.route.is_retired.store(true, Relaxed);
        }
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
        let (due, now) = (self.connect_after.get(), clock::precise());
        if due > now || !self.connect_after.replace_if(due, Instant::NEVER) {
            return;
        }
        if now - due > STEADY {
            self.attempts.store(0, Relaxed);
        }
        let pause = back_off(self.attempts.fetch_add(1, Relaxed));
        let (direct, runtime) = (self.clone(), runtime.clone());
        worker::spawn(async move {
            // A server at its limit of clients has room for the new connections only without the old.
            *direct.current.write() = None;
            let open = Local::open(direct.link.clone(), direct.on_worker.gets.clone());
            match runtime.spawn(open).await {
                // The runtime was built without I/O or timers.
                Err(error) if error.is_panic() => return,
                local => *direct.current.write() = local.ok().flatten(),
            }
            direct.connect_after.set(clock::after(pause));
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
        let connection = route.link.current().1?;
        let mget = match route.link.endpoint.only_shard(&connection) {
            Some(address) => {
                let socket = route.link.endpoint.open_bare(address);
                let socket = tokio::time::timeout(CONNECT_LIMIT, socket).await;
                Some(route.start_mget(socket.ok()?.ok()?))
            }
            None => None,
        };
        let (alive, watched) = oneshot::channel();
        tokio::spawn(watched);
        Some(Self {
            alive,
            mget,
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
        self.route.is_open()
            && !self.alive.is_closed()
            && self.mget.as_ref().is_none_or(Mget::is_open)
    }
}

impl Route {
    fn start_mget(self: &Arc<Self>, socket: BareSocket) -> Mget {
        let route = self.clone();
        Mget::start(socket, self.link.timeout, move || {
            route.is_retired.store(true, Relaxed);
            route.main.alarm.notify_one();
        })
    }

    /// After a failover the main link reconnects, and no call may then wait for the old server.
    fn is_open(&self) -> bool {
        !self.is_retired.load(Relaxed)
            && [self.link.generation(), self.main.generation()] == self.generations
    }

    fn queue<R: Request>(self: &Arc<Self>) -> Queue<R> {
        let route = self.clone();
        Batcher::start_on(&Handle::current(), R::BATCH, move |requests| {
            let route = route.clone();
            async move { route.send(requests).await }
        })
    }

    async fn send<R: Request>(&self, requests: Vec<R>) -> Vec<Option<R::Reply>> {
        let replies = self.link.send_all(&requests).await;
        // A refusal, such as that of a full server, leaves the connection as it was.
        let is_cut = self.link.generation() != self.generations[0];
        if let Some(failed) = replies.iter().position(Option::is_none).filter(|_| is_cut) {
            // The main link finds out for itself whether this is an outage.
            self.on_worker.tell(Get(requests[failed].key().into()));
        }
        replies
    }
}
