//! Applying pushes and the replies to renewals, in whatever order they come, and acknowledging them.
//!
//! A push is applied only if it follows the cursor, and acknowledged only if it is in the history
//! that this process has applied. It never extends the lease.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::control::{Control, Server, State};
use super::push::{Point, Push, ReplyTo, parse_hex};
use super::waits::Waits;
use crate::clock::Clock;
use crate::validity::{Position, SHARED_WINDOW, Update};

/// How many of the latest applied tokens are kept. An older push is acknowledged through Redis.
const MAX_TOKENS: usize = 512;
/// How many pushes may wait for a renewal to fill the gap before them.
const MAX_EARLY: usize = 256;
/// For how long Redis keeps a window of the backstop. `control.lua` has the same number.
const WINDOWS_KEPT: Duration = Duration::from_secs(5);

/// The reply of `renew.lua`.
pub(super) type Renewal = (
    Position,
    Vec<(String, Position)>,
    Vec<String>,
    Vec<String>,
    Vec<String>,
);

pub(super) struct Inbox {
    control: Arc<Control>,
    waits: Arc<Waits>,
    applied: Mutex<Applied>,
    has_acks: Notify,
    has_advanced: Notify,
}

struct Applied {
    cursor: Point,
    /// The latest tokens up to the cursor's.
    tokens: VecDeque<u64>,
    /// The server that answered the last renewal.
    server: Server,
    /// That server's time then, in milliseconds.
    renewed: u64,
    /// Whether evictors may be waiting for this process.
    is_awaited: bool,
    early: Vec<Push>,
    /// The latest token to acknowledge to each evictor. It stands for that evictor's earlier ones.
    acks: HashMap<u64, u64>,
    /// An evictor is waiting for a renewal to record the cursor.
    owes_renewal: bool,
    messages: u64,
}

/// What a renewal is sent with.
pub(super) struct Request {
    pub cursor: Point,
    /// Whether Redis is to tell the evictors, if every reader has now come further.
    pub is_an_ack: bool,
    /// The reply will cover these pushes, or show that they are of another history.
    early: Vec<Push>,
}

impl Request {
    /// Whether the renewal is only for the lease.
    pub fn is_routine(&self) -> bool {
        !self.is_an_ack && self.early.is_empty()
    }
}

impl Inbox {
    pub fn new(control: Arc<Control>, waits: Arc<Waits>) -> Self {
        let applied = Mutex::new(Applied {
            cursor: Point {
                stamp: control.view.cursor(),
                token: 0,
            },
            tokens: VecDeque::new(),
            server: None,
            renewed: 0,
            is_awaited: false,
            early: Vec::new(),
            acks: HashMap::default(),
            owes_renewal: false,
            messages: 0,
        });
        Self {
            control,
            waits,
            applied,
            has_acks: Notify::new(),
            has_advanced: Notify::new(),
        }
    }

    pub fn set_awaited(&self, is_awaited: bool) {
        self.applied.lock().is_awaited = is_awaited;
    }

    /// How many messages of pushes have come over the subscription.
    pub fn messages(&self) -> u64 {
        self.applied.lock().messages
    }

    pub fn take_message(&self, message: &str) {
        let applied = &mut *self.applied.lock();
        applied.messages += 1;
        let mut pushes = Push::all_in(message).into_iter().peekable();
        while let Some(mut push) = pushes.next() {
            // The evictor of the last push answers for the fleet to those of the others.
            if pushes.peek().is_some() && push.reply_to != ReplyTo::Redis {
                push.reply_to = ReplyTo::Nobody;
            }
            if !self.answer(applied, &push) {
                self.keep_for_renewal(applied, push);
            }
        }
        self.has_advanced.notify_waiters();
    }

    /// Applies a push from the reply to this process's own eviction. False if it has to wait its turn.
    pub fn take_own(&self, push: &Push) -> bool {
        self.apply(&mut self.applied.lock(), push)
    }

    /// Waits for the push with this token. False if a gap has come, which only a renewal can fill.
    pub async fn until_applied(&self, token: u64) -> bool {
        loop {
            let advanced = self.has_advanced.notified();
            {
                let applied = self.applied.lock();
                if applied.has(token) || !applied.early.is_empty() {
                    return applied.has(token);
                }
            }
            advanced.await;
        }
    }

    /// Returns whether the push has been applied, now or before.
    fn apply(&self, applied: &mut Applied, push: &Push) -> bool {
        if push.token_before != Some(applied.cursor.token) {
            return applied.has(push.at.token);
        }
        // A load that has the new position must find the windows open.
        for row in push.backstop_rows() {
            self.open_window(row, None);
        }
        self.control.view.apply(&push.update());
        applied.advance(push.at, []);
        true
    }

    fn answer(&self, applied: &mut Applied, push: &Push) -> bool {
        let is_applied = self.apply(applied, push);
        match push.reply_to {
            _ if !is_applied || !applied.is_awaited => {}
            ReplyTo::Nobody => {}
            ReplyTo::Redis => self.ack_by_renewal(applied),
            ReplyTo::Evictor(id) if id == self.control.id => {
                self.waits.take_ack(push.at.token, &self.control.reader);
            }
            ReplyTo::Evictor(id) => {
                applied.acks.insert(id, push.at.token);
                self.has_acks.notify_one();
            }
        }
        is_applied
    }

    fn keep_for_renewal(&self, applied: &mut Applied, push: Push) {
        if !applied.is_awaited {
            return;
        }
        match applied.early.len() < MAX_EARLY {
            true => applied.early.push(push),
            false => applied.owes_renewal = true,
        }
        self.control.wake.notify_one();
    }

    fn ack_by_renewal(&self, applied: &mut Applied) {
        applied.owes_renewal = true;
        self.control.wake.notify_one();
    }

    /// Has the next renewal made at once, as an acknowledgement.
    pub fn owe_renewal(&self) {
        self.ack_by_renewal(&mut self.applied.lock());
    }

    pub fn begin_renewal(&self) -> Request {
        let applied = &mut *self.applied.lock();
        Request {
            cursor: applied.cursor,
            is_an_ack: std::mem::take(&mut applied.owes_renewal),
            early: std::mem::take(&mut applied.early),
        }
    }

    /// Merges a renewal's reply with the pushes that came meanwhile. Returns whether it brought news,
    /// or `None` if it cannot be shown to be of the same history as those, and so gives no lease.
    pub fn take_renewal(&self, request: Request, state: State, reply: Renewal) -> Option<bool> {
        let (from, marks, held, windows, tokens) = reply;
        let tokens: Vec<_> = tokens.iter().filter_map(|text| parse_hex(text)).collect();
        let applied = &mut *self.applied.lock();
        let is_news = !applied.has(state.head.token);
        if is_news {
            let is_new_epoch = applied.cursor.stamp.epoch != state.head.stamp.epoch;
            let has_moved = applied.cursor != request.cursor;
            if !is_new_epoch && has_moved && !tokens.contains(&applied.cursor.token) {
                self.ack_by_renewal(applied);
                return None;
            }
            for row in &windows {
                self.open_window(row, Some(state.millis));
            }
            // A slow load may have begun in a window that Redis forgot while this process was away.
            if Duration::from_millis(state.millis.saturating_sub(applied.renewed)) >= WINDOWS_KEPT {
                self.open_windows(std::iter::once("*"), "?", WINDOWS_KEPT);
            }
            let servers = applied.server.zip(state.server);
            self.control.view.apply(&Update {
                head: state.head.stamp,
                from,
                marks: marks.iter().map(|(tag, at)| (&**tag, *at)).collect(),
                held: held.iter().map(String::as_str).collect(),
                is_from_new_server: servers.is_some_and(|(before, now)| before != now),
            });
            applied.advance(state.head, tokens);
        }
        (applied.server, applied.renewed) = (state.server, state.millis);
        for push in request.early {
            if !self.answer(applied, &push) {
                self.ack_by_renewal(applied);
            }
        }
        for push in std::mem::take(&mut applied.early) {
            if !self.answer(applied, &push) {
                self.keep_for_renewal(applied, push);
            }
        }
        Some(is_news)
    }

    /// Applies one row of the backstop's key. `now` is Redis's time in milliseconds, unless the row
    /// has only just been made.
    fn open_window(&self, row: &str, now: Option<u64>) -> Option<()> {
        let mut words = row.split(' ');
        let opened: u64 = words.next()?.parse().ok()?;
        let age = Duration::from_millis(now.map_or(0, |now| now.saturating_sub(opened)));
        let writer = words.next()?;
        self.open_windows(words, writer, age);
        Some(())
    }

    fn open_windows<'a>(&self, tags: impl Iterator<Item = &'a str>, writer: &str, age: Duration) {
        let until = Clock::default().now() + SHARED_WINDOW - age;
        self.control.view.backstop.open(tags, writer, until);
    }

    /// Acknowledgements that fall due while others are on their way are merged.
    pub async fn send_acks(self: Arc<Self>) {
        let control = &*self.control;
        loop {
            self.has_acks.notified().await;
            let acks = std::mem::take(&mut self.applied.lock().acks);
            let send = |(evictor, token)| control.acknowledge(evictor, token, &control.reader);
            if join_all(acks.into_iter().map(send)).await.contains(&false) {
                self.owe_renewal();
            }
        }
    }
}

impl Applied {
    fn has(&self, token: u64) -> bool {
        self.tokens.iter().rev().any(|&known| known == token)
    }

    fn advance(&mut self, cursor: Point, passed: impl IntoIterator<Item = u64>) {
        if cursor.stamp.epoch != self.cursor.stamp.epoch {
            self.tokens.clear();
        }
        self.cursor = cursor;
        self.tokens.extend(passed.into_iter().chain([cursor.token]));
        self.tokens
            .drain(..self.tokens.len().saturating_sub(MAX_TOKENS));
    }
}

#[cfg(test)]
mod tests {
    use super::super::control::Access;
    use super::*;
    use crate::cluster::TagList;
    use crate::observe::Observer;
    use crate::redis::connection::Endpoint;
    use crate::settings::Settings;
    use crate::validity::{Epoch, Stamp, View};

    #[test]
    fn only_a_long_gap_between_renewals_ends_the_loads_that_forgotten_windows_could_cover() {
        let (view, settings) = (Arc::new(View::follower(100)), Settings::default());
        let endpoint = Endpoint::parse("redis://127.0.0.1", Default::default()).unwrap();
        let control = Arc::new(Control::new(endpoint, &settings, view.clone()));
        let waits = Waits::new(control.clone(), Arc::new(Observer::new("test")));
        let inbox = Inbox::new(control, Arc::new(waits));
        let renew = |position, millis| {
            let stamp = Stamp {
                epoch: Epoch(1),
                position: Position(position),
            };
            let state = State {
                head: Point {
                    stamp,
                    token: position,
                },
                floor: Position(0),
                millis,
                server: None,
                access: Access::Open,
                readers: 1,
            };
            inbox.take_renewal(inbox.begin_renewal(), state, Renewal::default());
            stamp
        };
        let (tags, now) = (TagList::from_text("row:1"), Clock::default().now());
        let is_ended = |stamp, age| {
            let until = view.backstop_until(&tags, stamp, now - age);
            until.is_some_and(|until| until < Clock::default().now())
        };
        let stamp = renew(1, 100);
        renew(2, 5000);
        assert!(!is_ended(stamp, WINDOWS_KEPT));
        renew(3, 10_000);
        assert!(is_ended(stamp, WINDOWS_KEPT));
        assert_eq!(
            view.backstop_until(&tags, stamp, Clock::default().now()),
            None
        );
    }
}
