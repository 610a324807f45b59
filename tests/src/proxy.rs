//! A network link that fails on request.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

use crate::requests::Requests;
use crate::{Port, eventually_blocking};

/// A TCP proxy on loopback. It has its own thread, so it works while the test blocks.
///
/// Faults add up, and apply to old and new connections until [`heal`](Self::heal).
/// A stall loses nothing: what it held is delivered afterwards, unless it is cut.
pub struct Proxy {
    shared: Arc<Shared>,
    port: Port,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

#[derive(Default)]
struct Shared {
    faults: watch::Sender<Faults>,
    links: Mutex<Links>,
    commands: Mutex<HashMap<String, u64>>,
    bytes_sent: AtomicU64,
    bytes_received: AtomicU64,
}

#[derive(Default)]
struct Faults {
    stall_requests: bool,
    stall_replies: bool,
    stall_subscribers: bool,
    delay: Duration,
}

#[derive(Default)]
struct Links {
    target: u16,
    refuse: bool,
    open: Vec<Link>,
}

struct Link {
    task: AbortHandle,
    subscribed: Arc<AtomicBool>,
}

impl Proxy {
    /// Starts a proxy to the server at `target` on 127.0.0.1.
    pub fn start(target: u16) -> Self {
        let port = Port::reserve();
        let shared = Arc::<Shared>::default();
        shared.links.lock().target = target;
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port.number()));
        let listener = listener.expect("the reserved port");
        listener
            .set_nonblocking(true)
            .expect("a non-blocking socket");
        let (stop, stopped) = oneshot::channel();
        let accepting = accept(listener, shared.clone());
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            let runtime = runtime.expect("a runtime");
            runtime.spawn(accepting);
            let _ = runtime.block_on(stopped);
        });
        Self {
            shared,
            port,
            thread: Some((stop, thread)),
        }
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The URL of a Redis behind it.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    /// Holds all traffic, in both directions.
    pub fn stall(&self) {
        self.shared.faults.send_modify(|faults| {
            faults.stall_requests = true;
            faults.stall_replies = true;
        });
    }

    /// Lets commands run, but holds what the server sends.
    pub fn stall_replies(&self) {
        self.shared
            .faults
            .send_modify(|faults| faults.stall_replies = true);
    }

    /// Runs `call`, letting requests and replies through in turns, and counts the turns that it waits
    /// for. A busy machine can make the count too high, but never too low.
    pub async fn round_trips<T>(&self, call: impl Future<Output = T>) -> (T, usize) {
        const TURN: Duration = Duration::from_millis(25);
        let (mut call, mut turns) = (std::pin::pin!(call), 0);
        loop {
            let is_reply_turn = turns % 2 == 1;
            self.shared.faults.send_modify(|faults| {
                (faults.stall_requests, faults.stall_replies) = (is_reply_turn, !is_reply_turn);
            });
            turns += 1;
            if let Ok(output) = tokio::time::timeout(TURN, &mut call).await {
                self.heal();
                return (output, turns / 2);
            }
        }
    }

    /// Holds what the server sends to connections that have subscribed.
    pub fn stall_subscribers(&self) {
        self.shared
            .faults
            .send_modify(|faults| faults.stall_subscribers = true);
    }

    /// Adds `delay` in each direction, so twice that to a round trip.
    pub fn delay(&self, delay: Duration) {
        self.shared
            .faults
            .send_modify(|faults| faults.delay = delay);
    }

    /// Closes the open connections. New ones are accepted.
    pub fn cut(&self) {
        self.cut_where(|_| true);
    }

    /// Closes the connections that have subscribed.
    pub fn cut_subscribers(&self) {
        self.cut_where(|link| link.subscribed.load(SeqCst));
    }

    /// Closes the open connections, and each new one as it arrives.
    pub fn refuse(&self) {
        self.shared.links.lock().refuse = true;
        self.cut();
    }

    /// Ends every stall, delay and refusal.
    pub fn heal(&self) {
        self.shared.links.lock().refuse = false;
        self.shared.faults.send_replace(Faults::default());
    }

    /// Sends new connections to another port. Open ones stay until they are [`cut`](Self::cut).
    pub fn retarget(&self, target: u16) {
        self.shared.links.lock().target = target;
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        let links = self.shared.links.lock();
        links
            .open
            .iter()
            .filter(|link| !link.task.is_finished())
            .count()
    }

    /// How many Redis commands clients have sent, stalled ones included.
    pub fn requests(&self) -> u64 {
        self.shared.commands.lock().values().sum()
    }

    /// How many of the [`requests`](Self::requests) were the command `name`, such as `"GET"`.
    pub fn requests_of(&self, name: &str) -> u64 {
        self.shared
            .commands
            .lock()
            .get(&name.to_uppercase())
            .copied()
            .unwrap_or(0)
    }

    /// How many bytes clients have sent.
    pub fn bytes_sent(&self) -> u64 {
        self.shared.bytes_sent.load(SeqCst)
    }

    /// How many bytes the server has sent.
    pub fn bytes_received(&self) -> u64 {
        self.shared.bytes_received.load(SeqCst)
    }

    fn cut_where(&self, chosen: impl Fn(&Link) -> bool) {
        let cut: Vec<_> = self
            .shared
            .links
            .lock()
            .open
            .extract_if(.., |link| chosen(link))
            .collect();
        cut.iter().for_each(|link| link.task.abort());
        eventually_blocking("the links are cut", || {
            cut.iter().all(|link| link.task.is_finished())
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn accept(listener: std::net::TcpListener, shared: Arc<Shared>) {
    let listener = TcpListener::from_std(listener).expect("a listener");
    loop {
        let (client, _) = listener.accept().await.expect("a connection");
        let mut links = shared.links.lock();
        links.open.retain(|link| !link.task.is_finished());
        if !links.refuse {
            let subscribed = Arc::<AtomicBool>::default();
            let relay = relay(client, links.target, shared.clone(), subscribed.clone());
            links.open.push(Link {
                task: tokio::spawn(relay).abort_handle(),
                subscribed,
            });
        }
    }
}

async fn relay(
    mut client: TcpStream,
    target: u16,
    shared: Arc<Shared>,
    subscribed: Arc<AtomicBool>,
) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut requests = Requests::default();
    let note_request = |bytes: &[u8]| {
        shared.bytes_sent.fetch_add(bytes.len() as u64, SeqCst);
        requests.feed(bytes, |name| {
            let name = name.to_uppercase();
            subscribed.fetch_or(name.ends_with("SUBSCRIBE"), SeqCst);
            *shared.commands.lock().entry(name).or_default() += 1;
        });
    };
    let note_reply = |bytes: &[u8]| {
        shared.bytes_received.fetch_add(bytes.len() as u64, SeqCst);
    };
    let replies_held = |faults: &Faults| {
        faults.stall_replies || faults.stall_subscribers && subscribed.load(SeqCst)
    };
    // A failure one way must not lose what is held the other way: a command whose
    // sender has given up still runs, late.
    let _ = tokio::join!(
        pump(from_client, to_server, &shared, note_request, |faults| {
            faults.stall_requests
        }),
        pump(from_server, to_client, &shared, note_reply, replies_held),
    );
    Ok(())
}

/// Copies one direction. Reading runs ahead of writing, so that delays do not add up.
async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    shared: &Shared,
    mut note: impl FnMut(&[u8]),
    held: impl Fn(&Faults) -> bool,
) -> io::Result<()> {
    let (sender, mut chunks) = mpsc::channel(1024);
    let read = async move {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            // The end travels as an empty chunk, since a stall hides that too.
            let length = from.read(&mut buffer).await.unwrap_or(0);
            note(&buffer[..length]);
            let due = Instant::now() + shared.faults.borrow().delay;
            if sender.send((due, buffer[..length].to_vec())).await.is_err() || length == 0 {
                return Ok(());
            }
        }
    };
    let write = async {
        let mut faults = shared.faults.subscribe();
        while let Some((due, chunk)) = chunks.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            drop(faults.wait_for(|faults| !held(faults)).await);
            to.write_all(&chunk).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
