//! Intents: notes in Redis of the writes that are under way. If a writer dies, its intents lapse, and
//! the next control script of any process turns them into evictions. Readers never hear of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::yield_now;
use tokio::time::timeout;

use super::control::{CHUNK, Control};
use crate::cluster::{TagSet, joined, marked_by};
use crate::redis::connection::Effort;
use crate::{clock, random};

const LIFE: Duration = Duration::from_secs(2);
/// Renewing an intent also places it again, if Redis has lost it.
const RENEWAL: Duration = Duration::from_millis(500);
/// An intent with more tags names their kinds.
const MAX_TAGS: usize = 100;
/// Writes beyond this many at once go without.
const MAX_INTENTS: usize = 10_000;

pub(super) struct Intents {
    control: Arc<Control>,
    table: Mutex<Table>,
    wake: Notify,
}

#[derive(Default)]
struct Table {
    /// Each open intent as it stands in Redis, by its id.
    open: HashMap<u64, String>,
    /// Those that are yet to be sent, each with the signal that its write waits for.
    unsent: Vec<(String, oneshot::Sender<()>)>,
    /// Those whose evictions have been submitted.
    fulfilled: Vec<String>,
}

impl Intents {
    pub fn new(control: Arc<Control>) -> Self {
        Self {
            control,
            table: Mutex::default(),
            wake: Notify::new(),
        }
    }

    /// Returns the intent's id, and a signal that it is on the wire. Nobody waits for Redis's reply.
    pub fn place(&self, tags: &TagSet) -> Option<(u64, oneshot::Receiver<()>)> {
        let (id, mut tags) = (random::id(), tags.clone());
        tags.widen(MAX_TAGS);
        let intent = format!("{id:x} {}", joined(marked_by(&tags)));
        let (is_sent, signal) = oneshot::channel();
        let mut table = self.table.lock();
        if table.open.len().max(table.unsent.len()) >= MAX_INTENTS {
            return None;
        }
        table.open.insert(id, intent.clone());
        table.unsent.push((intent, is_sent));
        drop(table);
        self.wake.notify_one();
        Some((id, signal))
    }

    /// Stops renewing the intent. Unless it is fulfilled, it stays in Redis and lapses.
    pub fn end(&self, id: u64, is_fulfilled: bool) {
        let table = &mut *self.table.lock();
        let intent = table.open.remove(&id);
        let has_room = table.fulfilled.len() < MAX_INTENTS;
        table
            .fulfilled
            .extend(intent.filter(|_| is_fulfilled && has_room));
    }

    pub fn has_fulfilled(&self) -> bool {
        !self.table.lock().fulfilled.is_empty()
    }

    /// The caller must not remove them from Redis before their evictions are there.
    pub fn take_fulfilled(&self) -> Vec<String> {
        std::mem::take(&mut self.table.lock().fulfilled)
    }

    pub async fn run(self: Arc<Self>) {
        let mut renewed = Instant::now();
        loop {
            if self.table.lock().open.is_empty() {
                self.wake.notified().await;
                renewed = Instant::now();
            } else {
                let pause = RENEWAL.saturating_sub(renewed.elapsed());
                let _ = timeout(pause, self.wake.notified()).await;
            }
            let unsent = std::mem::take(&mut self.table.lock().unsent);
            let (mut intents, signals): (Vec<_>, Vec<_>) = unsent.into_iter().unzip();
            if renewed.elapsed() >= RENEWAL {
                intents = self.table.lock().open.values().cloned().collect();
                renewed = Instant::now();
            }
            intents.chunks(CHUNK).for_each(|chunk| self.send(chunk));
            // This thread runs the tasks that carry a command to its socket before it comes back
            // here. Through a cluster's client there are several of them.
            for _ in 0..3 {
                yield_now().await;
            }
            for signal in signals {
                let _ = signal.send(());
            }
        }
    }

    /// It is a plain command, so it needs no script to have been loaded.
    fn send(&self, intents: &[String]) {
        let control = self.control.clone();
        let expiry = control.clock.to_store(clock::after(LIFE)).as_micros() / 1000;
        let mut command = ::redis::cmd("ZADD");
        command.arg(control.keys.intents());
        for intent in intents {
            command.arg(expiry).arg(intent);
        }
        tokio::spawn(async move {
            let (link, command) = (&control.link, &command);
            let send = |mut connection| async move { command.exec_async(&mut connection).await };
            // The next renewal makes up for a failure.
            let _ = link.run(Effort::Light, link.timeout, send).await;
        });
    }
}
