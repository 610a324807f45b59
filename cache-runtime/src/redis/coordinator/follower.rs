//! Keeping a lease while the process reads, so that hits can be served from memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::control::{Access, Control, State, epoch_text};
use super::fleet::spacing;
use super::inbox::Inbox;
use super::penalty::Penalty;
use super::reaper::Reaper;
use super::scripts;
use crate::clock;
use crate::observe::Observer;
use crate::redis::connection::Effort;
use crate::validity::Sent;

/// Three renewals in a row can fail before the lease does.
const RENEWAL: Duration = Duration::from_millis(100);
/// The pause after a failed renewal while the lease runs. A lease that outlasts a failover keeps the
/// cache warm.
const RETRY: Duration = Duration::from_millis(10);
/// How long a renewal waits for the pushes that it was told of. It leaves time to fetch their marks
/// before the lease runs out.
const WAIT_FOR_PUSHES: Duration = Duration::from_millis(150);
/// A process that has not read for this long, or at most twice that, gives its lease back.
const IDLE: Duration = Duration::from_secs(5);
/// A reader that is further behind skips ahead, and validates older entries in Redis.
const MAX_MARKS: usize = 4096;

pub(super) struct Follower {
    control: Arc<Control>,
    inbox: Arc<Inbox>,
    observer: Arc<Observer>,
    /// Set by each call that memory does not answer at once, and cleared by the look for idleness.
    was_needed: AtomicBool,
    /// Whether Redis may take this process for a reader.
    is_following: AtomicBool,
    penalty: Mutex<Penalty>,
}

/// What lasts from one renewal to the next.
#[derive(Default)]
struct Progress {
    renewals: u64,
    messages: u64,
    /// Whether the last renewal gave a lease in a large fleet, and pushes were arriving. Sending each
    /// reader its own copy of their marks would take most of Redis's time.
    can_rely_on_pushes: bool,
    access: Option<Access>,
    reaper: Reaper,
}

impl Follower {
    pub fn new(control: Arc<Control>, inbox: Arc<Inbox>, observer: Arc<Observer>) -> Self {
        Self {
            control,
            inbox,
            observer,
            was_needed: AtomicBool::new(false),
            is_following: AtomicBool::new(false),
            penalty: Mutex::default(),
        }
    }

    /// Takes a lease, if there is none. A process that only writes never does, so nobody waits for it.
    pub fn note_read(&self) {
        if !self.was_needed.load(SeqCst) {
            self.was_needed.store(true, SeqCst);
            if !self.is_following() {
                self.control.wake.notify_one();
            }
        }
    }

    pub fn is_following(&self) -> bool {
        self.is_following.load(SeqCst)
    }

    /// Ends the lease for good, and has Redis told.
    pub fn stop(&self) {
        self.control.view.lease.end();
        self.control.wake.notify_one();
    }

    /// An evictor says that this process, far later than the rest, has kept so many of its evictions waiting.
    pub fn take_blame(&self, evictions: u64) {
        let (now, messages) = (Instant::now(), self.inbox.messages());
        if let Some(span) = self.penalty.lock().blame(now, evictions, messages) {
            tracing::warn!(
                namespace = self.control.keys.namespace,
                "this process keeps other processes' writes waiting, perhaps because it is paused or \
                 short of processor time; for {span:?} it takes no lease, and each hit asks Redis"
            );
            self.control.wake.notify_one();
        }
    }

    /// Runs until the lease is ended.
    pub async fn run(self: Arc<Self>) {
        let mut progress = Progress::default();
        while !self.control.view.lease.has_ended() {
            if self.was_needed.load(SeqCst) {
                self.is_following.store(true, SeqCst);
                self.follow(&mut progress).await;
                self.leave(&progress).await;
                self.control.set_renewed(None);
                self.is_following.store(false, SeqCst);
            }
            if !self.was_needed.load(SeqCst) && !self.control.view.lease.has_ended() {
                self.control.wake.notified().await;
            }
        }
    }

    /// Returns when the process is idle, or the lease is ended.
    async fn follow(&self, progress: &mut Progress) {
        let (control, lease) = (&*self.control, &self.control.view.lease);
        let (mut hits, mut looked) = (self.observer.memory_hits(), Instant::now());
        let mut wants_lease = true;
        self.was_needed.store(false, SeqCst);
        while !lease.has_ended() {
            let started = Instant::now();
            if started >= looked + IDLE {
                let before = std::mem::replace(&mut hits, self.observer.memory_hits());
                if !self.was_needed.swap(false, SeqCst) && hits == before {
                    return;
                }
                looked = started;
            }
            let may_lease = !self
                .penalty
                .lock()
                .is_running(started, self.inbox.messages());
            if std::mem::replace(&mut wants_lease, may_lease) && !may_lease {
                self.leave(progress).await;
            }
            let pause = match self.renew(progress, wants_lease).await {
                Some(state) => {
                    let is_listed = wants_lease && state.access == Access::Open;
                    progress
                        .reaper
                        .reap(control, state.readers > is_listed.into())
                        .await;
                    let pause = spacing(state.readers).saturating_sub(started.elapsed());
                    if !pause.is_zero() {
                        sleep(pause).await;
                    }
                    RENEWAL.saturating_sub(started.elapsed())
                }
                None if lease.is_held(clock::coarse()) => RETRY,
                None => RENEWAL,
            };
            let _ = timeout(pause, control.wake.notified()).await;
        }
    }

    async fn renew(&self, progress: &mut Progress, wants_lease: bool) -> Option<State> {
        let (control, lease) = (&*self.control, &self.control.view.lease);
        self.inbox.set_awaited(wants_lease);
        progress.renewals += 1;
        let request = self.inbox.begin_renewal();
        let (cursor, count) = (request.cursor, progress.renewals * u64::from(wants_lease));
        let position = (epoch_text(cursor.stamp), cursor.stamp.position.0);
        let relies_on_pushes =
            std::mem::take(&mut progress.can_rely_on_pushes) && request.is_routine();
        let flags = (request.is_an_ack, relies_on_pushes);
        let args = (&control.reader, count, position, MAX_MARKS, flags);
        // The breaker is slower to close than a lease is to run out.
        let effort = match lease.is_held(clock::coarse()) {
            true => Effort::Probe,
            false => Effort::Light,
        };
        let sent = Sent::now();
        let renewal = control.run(
            effort,
            control.link.timeout,
            Some(cursor),
            &scripts::RENEW,
            args,
        );
        let (state, reply) = renewal.await.ok()?;
        control.set_renewed(Some(Instant::now()));
        if progress.access.is_none() && state.server.is_none() {
            tracing::warn!(
                namespace = control.keys.namespace,
                "Redis refuses INFO in scripts, so a failover that loses evictions is noticed only by \
                 a process that had seen them, or by the outage that comes with it"
            );
        }
        self.note_access(progress, state.access);
        if relies_on_pushes && state.head.stamp.epoch == cursor.stamp.epoch {
            let applied = self.inbox.until_applied(state.head.token);
            if timeout(WAIT_FOR_PUSHES, applied).await != Ok(true) {
                progress.messages = self.inbox.messages();
                self.inbox.owe_renewal();
                return Some(state);
            }
        }
        let is_news = self.inbox.take_renewal(request, state, reply)?;
        let is_granted = wants_lease && state.access == Access::Open;
        if is_granted {
            control.view.extend_lease(sent);
        }
        // With no push to say who is waiting, what was just applied is acknowledged through Redis.
        let before = std::mem::replace(&mut progress.messages, self.inbox.messages());
        let has_heard = before != progress.messages;
        if is_news && wants_lease && !has_heard {
            self.inbox.owe_renewal();
        }
        progress.can_rely_on_pushes = is_granted && has_heard && !spacing(state.readers).is_zero();
        Some(state)
    }

    fn note_access(&self, progress: &mut Progress, access: Access) {
        let namespace = &self.control.keys.namespace;
        let was_beside_old = progress.access.replace(access) == Some(Access::BesideOldRelease);
        if access == Access::BesideOldRelease {
            // Without a lease, nothing from before is adopted into a later epoch.
            self.control.view.lease.give_back();
        }
        match (was_beside_old, access == Access::BesideOldRelease) {
            (false, true) => tracing::warn!(
                namespace,
                "a release of format 1 is using the namespace; until it has gone, calls run uncached \
                 and each eviction takes 500 ms"
            ),
            (true, false) => tracing::info!(namespace, "the release of format 1 has gone"),
            _ => {}
        }
    }

    /// The lease ends first: from the moment that Redis is told, writes do not wait for this process.
    async fn leave(&self, progress: &Progress) {
        let control = &*self.control;
        control.view.lease.give_back();
        let args = (&control.reader, progress.renewals);
        control.try_run::<()>(&scripts::LEAVE, args).await;
        self.inbox.set_awaited(false);
    }
}
