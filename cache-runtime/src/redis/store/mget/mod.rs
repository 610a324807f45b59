//! Reading small records from a single server, over a socket that carries nothing but `MGET`.
//!
//! The calls that wait together share one command, one reply and one deadline, so a call has no channel
//! or timer of its own. The socket closes at any error and never reconnects. Its calls then read in another way.

mod wire;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};

use self::wire::{Command, Unparsed, take_reply};
use crate::backend::{Address, Records, SharedRead, SharedReply};
use crate::clock::{self, Instant};
use crate::redis::connection::BareSocket;
use crate::worker;

/// A batch is full when it has this share of the unanswered calls, within these bounds. So Redis works on
/// one while the next is gathered and the last is decoded.
const PARTS: usize = 3;
const LEAST_BATCH: usize = 24;
const MOST_BATCH: usize = 64;
/// The most bytes that unanswered calls may expect. Each counts for at least `LEAST_CHARGE`.
const MAX_CHARGE: usize = 32 << 20;
const LEAST_CHARGE: usize = 4 << 10;
const BUFFER: usize = 64 << 10;
const MAX_KEPT_BUFFER: usize = 1 << 20;

/// Dropping it closes the socket.
pub(super) struct Mget {
    shared: Arc<Shared>,
    driver: AbortHandle,
}

struct Shared {
    queue: CachePadded<Mutex<Queue>>,
    /// Notified when the first unsent batch begins, and when any is full.
    to_send: Notify,
    /// Notified when the watchdog has a first batch to watch, and when the socket has closed.
    to_watch: Notify,
}

#[derive(Default)]
struct Queue {
    /// The unanswered batches, oldest first. The first `sent` of them have been written.
    batches: VecDeque<Batch>,
    sent: usize,
    load: Load,
    is_watched: bool,
    is_closed: bool,
}

struct Batch {
    command: Command,
    reply: SharedReply,
    began: Instant,
    load: Load,
    /// How many calls fill it.
    size: usize,
}

/// Some unanswered calls.
#[derive(Default)]
struct Load {
    calls: usize,
    charge: usize,
}

impl Mget {
    /// Drives the socket on the current runtime. If a reply takes longer than `timeout`, `on_silence` is
    /// called, and then the socket closes and its calls are woken.
    pub fn start(
        socket: BareSocket,
        timeout: Duration,
        on_silence: impl FnOnce() + Send + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            queue: CachePadded::default(),
            to_send: Notify::new(),
            to_watch: Notify::new(),
        });
        let (closing, sending) = (Closing(shared.clone()), shared.clone());
        let driver = tokio::spawn(async move {
            // With a task of its own, a write holds up no reply.
            let mut sender = JoinSet::new();
            sender.spawn(async move { sending.send(socket.writer).await });
            tokio::select! {
                biased;
                _ = closing.0.receive(socket.reader) => {}
                _ = sender.join_next() => {}
                () = socket.outdated => {}
            }
        });
        let (watched, stuck) = (shared.clone(), driver.abort_handle());
        // The application's runtime may be too busy to notice.
        worker::spawn(async move {
            if watched.until_silent(timeout).await.is_some() {
                on_silence();
                watched.close();
                stuck.abort();
            }
        });
        let driver = driver.abort_handle();
        Self { shared, driver }
    }

    pub fn is_open(&self) -> bool {
        !self.driver.is_finished()
    }

    /// Queues a read of a record of at most about `size` bytes, unless the socket is closed or has too
    /// much to do.
    pub fn get(&self, address: &Address, size: usize) -> Option<SharedRead> {
        let charge = size.max(LEAST_CHARGE);
        let mut queue = self.shared.queue.lock();
        if queue.is_closed || queue.load.charge + charge > MAX_CHARGE {
            return None;
        }
        let (read, is_due) = queue.add(address, charge);
        let was_watched = std::mem::replace(&mut queue.is_watched, true);
        drop(queue);
        if is_due {
            self.shared.to_send.notify_one();
        }
        if !was_watched {
            self.shared.to_watch.notify_one();
        }
        Some(read)
    }
}

impl Drop for Mget {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Queue {
    /// Adds a call to the last batch or a new one, and says whether the sender is to be told.
    fn add(&mut self, address: &Address, charge: usize) -> (SharedRead, bool) {
        let is_first = self.batches.len() == self.sent;
        let batch = match self.batches.back_mut() {
            Some(batch) if !is_first && !batch.is_full() => batch,
            _ => {
                let size = (self.load.calls / PARTS).clamp(LEAST_BATCH, MOST_BATCH);
                self.batches.push_back_mut(Batch {
                    command: Command::with_capacity(size, address.key.len()),
                    reply: SharedReply::with_capacity(size),
                    began: clock::precise(),
                    load: Load::default(),
                    size,
                })
            }
        };
        for load in [&mut batch.load, &mut self.load] {
            load.calls += 1;
            load.charge += charge;
        }
        let place = batch.command.add(&address.key, address.hash);
        (batch.reply.read(place), is_first || batch.is_full())
    }
}

impl Batch {
    fn is_full(&self) -> bool {
        self.load.calls == self.size
    }
}

impl Shared {
    /// Writes the batches, until the socket fails.
    async fn send(&self, mut writer: impl AsyncWrite + Unpin) -> Option<()> {
        let (mut out, mut had_company) = (Vec::new(), false);
        loop {
            let (has_unsent, is_alone) = {
                let queue = self.queue.lock();
                (
                    queue.batches.len() > queue.sent,
                    queue.sent == 0 && !had_company,
                )
            };
            if !has_unsent {
                self.to_send.notified().await;
                continue;
            }
            let mut calls = self.take(&mut out, is_alone);
            if calls == 0 {
                // The callers that are ready to run join the batch. If they fill it, that ends the wait.
                tokio::select! {
                    biased;
                    () = self.to_send.notified() => {}
                    () = tokio::task::yield_now() => calls = self.take(&mut out, true),
                }
            }
            if calls > 0 {
                had_company = calls > 1;
                writer.write_all(&out).await.ok()?;
                writer.flush().await.ok()?;
                out.clear();
                out.shrink_to(BUFFER);
            }
        }
    }

    /// Moves the full batches to `out`, or else `all` of them, and counts their calls.
    fn take(&self, out: &mut Vec<u8>, all: bool) -> usize {
        let queue = &mut *self.queue.lock();
        let unsent = queue.batches.range(queue.sent..);
        let mut calls = 0;
        for batch in unsent.take_while(|batch| all || batch.is_full()) {
            batch.command.write_to(out);
            calls += batch.load.calls;
            queue.sent += 1;
        }
        calls
    }

    /// Hands out the replies, until the socket fails.
    async fn receive(&self, mut reader: impl AsyncRead + Unpin) -> Option<()> {
        let mut buffer = BytesMut::new();
        loop {
            if buffer.capacity() - buffer.len() < BUFFER / 4 {
                buffer.reserve(BUFFER);
            }
            reader
                .read_buf(&mut buffer)
                .await
                .ok()
                .filter(|&read| read > 0)?;
            let held = buffer.len();
            while !buffer.is_empty() {
                let keys = {
                    let queue = self.queue.lock();
                    queue
                        .batches
                        .front()
                        .filter(|_| queue.sent > 0)?
                        .command
                        .len()
                };
                match take_reply(&mut buffer, keys) {
                    Ok(records) => self.answer(records)?,
                    Err(Unparsed::Incomplete) => break,
                    Err(Unparsed::Unexpected) => return None,
                }
            }
            // The buffer would otherwise keep the size of its largest reply.
            if held - buffer.len() > MAX_KEPT_BUFFER {
                buffer = BytesMut::from(&buffer[..]);
            }
        }
    }

    fn answer(&self, records: Records) -> Option<()> {
        let mut queue = self.queue.lock();
        let batch = queue.batches.pop_front()?;
        queue.sent -= 1;
        queue.load.calls -= batch.load.calls;
        queue.load.charge -= batch.load.charge;
        drop(queue);
        batch.reply.send(records);
        Some(())
    }

    /// Ends when a batch has waited for `timeout`, or with `None` once the socket has closed.
    async fn until_silent(&self, timeout: Duration) -> Option<()> {
        loop {
            let oldest = {
                let mut queue = Some(self.queue.lock()).filter(|queue| !queue.is_closed)?;
                queue.is_watched = !queue.batches.is_empty();
                queue.batches.front().map(|batch| batch.began)
            };
            match oldest.map(|began| clock::until(began + timeout)) {
                Some(Duration::ZERO) => return Some(()),
                Some(left) => tokio::time::sleep(left).await,
                None => self.to_watch.notified().await,
            }
        }
    }

    fn close(&self) {
        let closed = Queue {
            is_closed: true,
            ..Queue::default()
        };
        let _failed = std::mem::replace(&mut *self.queue.lock(), closed);
        self.to_watch.notify_one();
    }
}

/// Fails the calls that wait, however the driver ends.
struct Closing(Arc<Shared>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::future::join_all;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_silent_socket_takes_only_so_many_reads_and_then_fails_them() {
        let (socket, _server) = tokio::io::duplex(64);
        let (reader, writer) = tokio::io::split(socket);
        let socket = BareSocket {
            reader: Box::new(reader),
            writer: Box::new(writer),
            outdated: Box::pin(pending()),
        };
        let (alarm, is_raised) = oneshot::channel();
        let timeout = Duration::from_millis(500);
        let mget = Mget::start(socket, timeout, || alarm.send(()).unwrap());
        let address = Address {
            key: "key".into(),
            hash: 0,
            digest: [0; 32],
            function: 0,
        };
        let mut reads = Vec::from_iter((0..1000).map_while(|_| mget.get(&address, 1 << 20)));
        assert_eq!(reads.len(), MAX_CHARGE >> 20);
        join_all(&mut reads).await;
        assert!(reads.iter().all(|read| read.bytes().is_err()));
        assert!(reads[0].waited(clock::coarse()) >= timeout);
        is_raised.await.unwrap();
        assert!(mget.get(&address, 1).is_none());
    }
}
