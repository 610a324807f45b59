//! Intents: notes in Redis of the writes that are under way. If a writer dies, its intents lapse, and
//! the next control script of any process turns them into evictions. Readers never hear of them.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::future::poll_fn;
use std::mem::replace;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::control::{CHUNK, Control};
use crate::announcement::{Announcer, Listener};
use crate::cluster::{TagSet, marked_by};
use crate::random;
use crate::redis::connection::Effort;

const LIFE: Duration = Duration::from_secs(2);
/// Renewing an intent also places it again, if Redis has lost it.
const RENEWAL: Duration = Duration::from_millis(500);
/// An intent with more tags names their kinds.
const MAX_TAGS: usize = 100;
/// Writes that begin together share an intent, until it is this long.
const SHARED_BYTES: usize = 1024;
/// While there are this many, a write goes without.
const MAX_INTENTS: usize = 10_000;
/// A command passes from task to task on its way to the socket. This is twice as many turns as that takes
/// through a cluster's client, which has the most tasks.
const TURNS_TO_SOCKET: usize = 6;

pub(super) struct Intents {
    control: Arc<Control>,
    table: Mutex<Table>,
    wake: Notify,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, Intent>,
    /// The ids of those that are yet to be sent.
    unsent: Vec<u64>,
    /// What their writes are waiting for.
    are_sent: Option<Announcer<()>>,
    /// Those whose evictions have been submitted.
    fulfilled: Vec<String>,
}

struct Intent {
    /// As it stands in Redis.
    text: String,
    /// The last tag in the text that stands for "some cluster of this kind".
    last_some: SmolStr,
    /// How many of its writes have not ended.
    writes: usize,
    /// Whether the outcome of one that has ended is unknown.
    is_in_doubt: bool,
}

impl Table {
    /// An unsent intent with room for another write.
    fn joinable(&mut self) -> Option<(u64, &mut Intent)> {
        let has_room = |id: &u64| {
            self.open
                .get(id)
                .is_some_and(|it| it.text.len() < SHARED_BYTES)
        };
        let id = match self.unsent.last().copied().filter(has_room) {
            Some(id) => id,
            None if self.open.len().max(self.unsent.len()) >= MAX_INTENTS => return None,
            None => {
                let id = random::id();
                self.unsent.push(id);
                id
            }
        };
        let new = || Intent {
            text: format!("{id:x}"),
            last_some: SmolStr::default(),
            writes: 0,
            is_in_doubt: false,
        };
        Some((id, self.open.entry(id).or_insert_with(new)))
    }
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
    pub fn place(&self, tags: &TagSet) -> Option<(u64, Listener<()>)> {
        let mut tags = Cow::Borrowed(tags);
        if tags.len() > MAX_TAGS {
            tags.to_mut().widen(MAX_TAGS);
        }
        let mut table = self.table.lock();
        let (id, intent) = table.joinable()?;
        intent.writes += 1;
        for tag in marked_by(&tags) {
            // Most writes that share an intent are of one kind, and so would repeat this tag.
            if !tag.ends_with('?') || replace(&mut intent.last_some, tag.clone()) != tag {
                intent.text.extend([" ", &tag]);
            }
        }
        let is_first = table.are_sent.is_none();
        let signal = table.are_sent.get_or_insert_default().listener();
        drop(table);
        if is_first {
            self.wake.notify_one();
        }
        Some((id, signal))
    }

    /// Once its last write has ended, an intent is no longer renewed. Unless all were fulfilled, it stays
    /// in Redis and lapses. Returns whether it has become the only one that is fulfilled.
    pub fn end(&self, id: u64, is_fulfilled: bool) -> bool {
        let table = &mut *self.table.lock();
        let Entry::Occupied(mut open) = table.open.entry(id) else {
            return false;
        };
        let intent = open.get_mut();
        intent.writes -= 1;
        intent.is_in_doubt |= !is_fulfilled;
        if intent.writes == 0 {
            let intent = open.remove();
            if !intent.is_in_doubt && table.fulfilled.len() < MAX_INTENTS {
                table.fulfilled.push(intent.text);
                return table.fulfilled.len() == 1;
            }
        }
        false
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
            let (intents, are_sent) = {
                let table = &mut *self.table.lock();
                let mut ids = std::mem::take(&mut table.unsent);
                if renewed.elapsed() >= RENEWAL {
                    ids = table.open.keys().copied().collect();
                    renewed = Instant::now();
                }
                let texts = ids
                    .iter()
                    .filter_map(|id| Some(table.open.get(id)?.text.clone()));
                (Vec::from_iter(texts), table.are_sent.take())
            };
            intents.chunks(CHUNK).for_each(|chunk| self.send(chunk));
            for _ in 0..TURNS_TO_SOCKET {
                take_turns().await;
            }
            if let Some(are_sent) = are_sent {
                are_sent.announce(());
            }
        }
    }

    /// It is a plain command, so it needs no script to have been loaded.
    fn send(&self, intents: &[String]) {
        let control = self.control.clone();
        let expiry = control.clock.now_millis() + LIFE.as_millis() as u64;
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

/// Lets the tasks in the queue of the cache's thread run once. Unlike `yield_now`, it makes no system call.
async fn take_turns() {
    let mut has_waited = false;
    poll_fn(|task| match replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => {
            task.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await;
}
