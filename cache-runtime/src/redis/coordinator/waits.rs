//! An evictor's waits: crediting them with acknowledgements, asking Redis about the rest, and ending them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep_until;

use super::control::{Access, CHUNK, Control, Server, State, epoch_text};
use super::fleet::spacing;
use super::lateness::Lateness;
use super::scripts;
use super::wait::{ALL_READERS, Outcome, Wait};
use crate::observe::Observer;
use crate::redis::connection::Effort;
use crate::validity::{LEASE, Position, Stamp};
use crate::{clock, worker};

/// Acknowledgements are published. Asking Redis this often makes up for any that are lost.
const POLL: Duration = Duration::from_millis(20);
const MAX_EARLY_ACKS: usize = 10_000;

pub(super) struct Waits {
    control: Arc<Control>,
    observer: Arc<Observer>,
    open: Mutex<Open>,
    has_waits: Notify,
}

#[derive(Default)]
struct Open {
    /// Oldest first.
    waits: VecDeque<Wait>,
    /// What may have overtaken the reply to its script, oldest first, with the time at which it came.
    early_acks: VecDeque<(clock::Instant, u64, String)>,
    early_least: Option<(clock::Instant, Stamp)>,
}

impl Waits {
    pub fn new(control: Arc<Control>, observer: Arc<Observer>) -> Self {
        Self {
            control,
            observer,
            open: Mutex::default(),
            has_waits: Notify::new(),
        }
    }

    /// Call it when Redis has replied to an eviction. Messages from before `sent` cannot be about it.
    pub fn begin(
        &self,
        sent: clock::Instant,
        state: State,
        readers: Vec<String>,
        riders: HashMap<u64, u64>,
        cold_server: Option<Server>,
    ) -> oneshot::Receiver<Outcome> {
        let (outcome, receiver) = oneshot::channel();
        let wait = Wait {
            at: state.head,
            began: Instant::now(),
            readers: state.readers,
            missing: readers.into_iter().collect(),
            is_beside_old_release: state.access == Access::BesideOldRelease,
            cold_server,
            is_blamed: false,
            last: None,
            riders,
            outcome,
        };
        let open = &mut *self.open.lock();
        open.waits.push_back(wait);
        self.end_answered(open);
        let mut acks = std::mem::take(&mut open.early_acks);
        acks.retain(|(came, token, reader)| *came >= sent && !self.credit(open, *token, reader));
        open.early_acks = acks;
        if let Some((_, least)) = open.early_least.filter(|&(came, _)| came >= sent) {
            self.credit_all(open, least);
        }
        self.has_waits.notify_one();
        receiver
    }

    /// A reader has applied everything up to the eviction with this token.
    pub fn take_ack(&self, token: u64, reader: &str) {
        let open = &mut *self.open.lock();
        if !self.credit(open, token, reader) {
            if open.early_acks.len() >= MAX_EARLY_ACKS {
                open.early_acks.pop_front();
            }
            (open.early_acks).push_back((clock::precise(), token, reader.into()));
        }
    }

    /// Returns false if no wait has this token.
    fn credit(&self, open: &mut Open, token: u64, reader: &str) -> bool {
        let wait = open.waits.iter().find(|wait| wait.at.token == token);
        let Some(applied) = wait.map(|wait| wait.at.stamp) else {
            return false;
        };
        let covered = (open.waits.iter_mut()).filter(|wait| wait.is_covered_by(applied));
        covered.for_each(|wait| wait.hear(reader));
        self.end_answered(open);
        true
    }

    /// Redis has recorded that every reader has applied everything up to `least`.
    pub fn take_least(&self, least: Stamp) {
        let open = &mut *self.open.lock();
        open.early_least = Some((clock::precise(), least));
        self.credit_all(open, least);
    }

    fn credit_all(&self, open: &mut Open, least: Stamp) {
        let covered = open
            .waits
            .iter_mut()
            .filter(|wait| wait.is_covered_by(least));
        covered.for_each(|wait| wait.missing.clear());
        self.end_answered(open);
    }

    fn end_answered(&self, open: &mut Open) {
        let answered = open.waits.iter_mut().filter(|wait| wait.is_answered());
        let riders = Vec::from_iter(answered.flat_map(|wait| std::mem::take(&mut wait.riders)));
        self.end(open, |wait| wait.is_answered().then_some(Outcome::Done));
        for (evictor, token) in riders {
            if evictor == self.control.id {
                self.credit(open, token, ALL_READERS);
            } else {
                let control = self.control.clone();
                worker::spawn(
                    async move { control.acknowledge(evictor, token, ALL_READERS).await },
                );
            }
        }
    }

    fn end(&self, open: &mut Open, outcome_of: impl Fn(&Wait) -> Option<Outcome>) {
        let mut index = 0;
        while let Some(wait) = open.waits.get(index) {
            let ended =
                outcome_of(wait).and_then(|outcome| open.waits.remove(index).zip(Some(outcome)));
            let Some((wait, outcome)) = ended else {
                index += 1;
                continue;
            };
            let slowest = wait.missing.iter().next().or(wait.last.as_ref());
            if let Some((_, host)) = slowest.and_then(|reader| reader.split_once('@')) {
                self.observer.waited_for(host, wait.began.elapsed());
            }
            let _ = wait.outcome.send(outcome);
        }
    }

    pub async fn run(self: Arc<Self>) {
        let mut lateness = Lateness::default();
        loop {
            let oldest = self
                .open
                .lock()
                .waits
                .front()
                .map(|wait| (wait.began, wait.readers));
            let Some((began, readers)) = oldest else {
                self.has_waits.notified().await;
                continue;
            };
            let (age, period) = (began.elapsed(), POLL + 6 * spacing(readers));
            let until_due = period.checked_sub(age).unwrap_or(period);
            let due = began + age + until_due.min(LEASE.saturating_sub(age));
            sleep_until(due.into()).await;
            let is_due = |wait: &Wait| wait.began.elapsed() >= period.min(LEASE);
            if self.open.lock().waits.front().is_some_and(is_due) {
                self.poll().await;
                self.blame(&mut lateness, due, period).await;
            }
        }
    }

    /// Asks Redis about the missing readers, and gives up on those that have had a whole lease.
    async fn poll(&self) {
        let (control, asked) = (&*self.control, Instant::now());
        let is_over = |wait: &Wait| asked >= wait.began + LEASE;
        let (overdue, witness, readers) = {
            let waits = &self.open.lock().waits;
            let readers: HashSet<_> = waits.iter().flat_map(|wait| &wait.missing).collect();
            (
                waits
                    .iter()
                    .rfind(|wait| is_over(wait))
                    .map(|wait| wait.at.stamp),
                waits.back().map(|wait| wait.at),
                Vec::from_iter(readers.into_iter().take(CHUNK).cloned()),
            )
        };
        let effort = overdue.map_or(Effort::Light, |_| Effort::Persistent);
        let overdue = overdue.map(|at| (epoch_text(at), at.position.0));
        let args = (overdue.unwrap_or_default(), &readers);
        let poll = control.run(
            effort,
            control.link.timeout,
            witness,
            &scripts::CURSORS,
            args,
        );
        let (state, cursors): (_, Vec<Position>) = match poll.await {
            Ok(reply) => reply,
            Err(error) => {
                let fail = |wait: &Wait| is_over(wait).then(|| Outcome::Failed(error.clone()));
                return self.end(&mut self.open.lock(), fail);
            }
        };
        let (open, epoch) = (&mut *self.open.lock(), state.head.stamp.epoch);
        // The reply says nothing about an eviction that was made after the script was sent.
        let is_asked = |wait: &Wait| wait.began <= asked;
        for wait in open.waits.iter_mut().filter(|wait| is_asked(wait)) {
            for (reader, &position) in readers.iter().zip(&cursors) {
                if wait.is_covered_by(Stamp { epoch, position }) {
                    wait.hear(reader);
                }
            }
        }
        self.end_answered(open);
        self.end(open, |wait| {
            let is_lost = wait.at.stamp.epoch != epoch && wait.cold_server != Some(state.server);
            match is_asked(wait) && is_lost {
                true => Some(Outcome::NewEpoch),
                false => is_over(wait).then_some(Outcome::Done),
            }
        });
    }

    /// Counts `period` against the readers that a poll, due at `due`, has found late. Tells any that is
    /// far later than the rest how many evictions it is delaying.
    async fn blame(&self, lateness: &mut Lateness, due: Instant, period: Duration) {
        let (control, mut messages) = (&*self.control, Vec::new());
        {
            let waits = &mut self.open.lock().waits;
            let is_late = |wait: &Wait| wait.began + period <= due;
            let named = waits
                .iter()
                .find(|wait| !wait.missing.contains(ALL_READERS));
            let Some(oldest) = named.filter(|wait| is_late(wait)) else {
                return lateness.add([].iter(), period, due.elapsed());
            };
            // The placeholder has no host, and nobody to tell.
            let is_other = |reader: &&String| reader.contains('@') && **reader != control.reader;
            lateness.add(
                oldest.missing.iter().filter(is_other),
                period,
                due.elapsed(),
            );
            for reader in lateness.slow(oldest.readers as usize) {
                let is_delayed = |wait: &&mut Wait| is_late(wait) && wait.missing.contains(reader);
                let delayed = waits.iter_mut().filter(is_delayed);
                let is_new = |wait: &mut Wait| !std::mem::replace(&mut wait.is_blamed, true);
                let count = delayed.map(is_new).filter(|&is_new| is_new).count();
                messages.extend((count > 0).then(|| format!("S{count} {reader}")));
            }
        }
        for message in messages {
            control.publish(&control.keys.channel, &message).await;
        }
    }
}
