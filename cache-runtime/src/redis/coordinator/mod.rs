//! Ordering evictions through Redis: the control state, leases, and the wait for readers.

mod batch;
mod census;
mod check;
mod control;
mod departures;
mod evictor;
mod exit;
mod fleet;
mod follower;
mod health;
mod inbox;
mod intents;
mod kinds;
mod lateness;
mod listener;
mod penalty;
mod push;
mod queue;
mod reaper;
pub(crate) mod scripts;
mod timeline;
mod wait;
mod waiting;
mod waits;

use std::sync::{Arc, Once};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;

#[cfg(feature = "admin")]
pub(crate) use self::census::{Question, Report};
pub(crate) use self::control::Control;
#[cfg(feature = "admin")]
pub(crate) use self::control::{Access, State};
use self::evictor::Evictor;
use self::follower::Follower;
use self::inbox::Inbox;
use self::intents::Intents;
use self::kinds::KindRecorder;
use self::listener::Listener;
use self::waits::Waits;
use super::connection::{Batcher, Link};
use super::store::{Drain, RedisStore};
use crate::backend::{Backlog, Change, Coordinator, NoAnswer, Receipt, Reply, Standing};
use crate::clock::{self, Instant};
use crate::cluster::{TagList, TagSet};
use crate::observe::Observer;
use crate::settings::Settings;
use crate::validity::{Stamp, Verdict};
use crate::{Error, Stats, announcement, worker};

/// How long a cache that nobody holds any more keeps trying to deliver its evictions.
const LINGER: Duration = Duration::from_secs(60);

pub(crate) struct RedisCoordinator {
    control: Arc<Control>,
    /// The store's link, whose health is checked together with the control link's.
    data: Arc<Link>,
    evictor: Arc<Evictor>,
    drain: Arc<Drain>,
    checks: Batcher<TagList, Standing>,
    backlog: Backlog,
    kinds: Arc<KindRecorder>,
    follower: Arc<Follower>,
    tasks: Vec<JoinHandle<()>>,
}

impl RedisCoordinator {
    pub fn start(
        control: Arc<Control>,
        store: &RedisStore,
        settings: &Settings,
        observer: Arc<Observer>,
    ) -> Self {
        let (data, drain, locks) = (store.link.clone(), store.drain.clone(), &store.locks);
        let waits = Arc::new(Waits::new(control.clone(), observer.clone()));
        let inbox = Arc::new(Inbox::new(control.clone(), waits.clone()));
        let intents = Arc::new(Intents::new(control.clone()));
        let follower = Arc::new(Follower::new(
            control.clone(),
            inbox.clone(),
            observer.clone(),
        ));
        let evictor = Arc::new(Evictor {
            control: control.clone(),
            inbox: inbox.clone(),
            waits: waits.clone(),
            intents: intents.clone(),
            drain: drain.clone(),
            observer: observer.clone(),
            wait_for_readers: settings.wait_for_readers,
            queue: Default::default(),
            wake: Default::default(),
            has_grown: Default::default(),
            is_addressable: Default::default(),
        });
        let listener = Listener {
            evictor: evictor.clone(),
            follower: follower.clone(),
            locks: locks.clone(),
            acl_advice: Once::new(),
        };
        exit::leave_at_exit(&follower, &store.backlog);
        // The follower is not among the tasks that are aborted: it ends by giving its lease back.
        worker::spawn(follower.clone().run());
        let kinds = Arc::new(KindRecorder::new(control.clone()));
        let tasks = vec![
            worker::spawn(evictor.clone().run()),
            worker::spawn(waits.run()),
            worker::spawn(inbox.send_acks()),
            worker::spawn(intents.run()),
            worker::spawn(drain.clone().run()),
            worker::spawn(locks.clone().renew()),
            worker::spawn(listener.run()),
            worker::spawn(health::watch(control.clone(), data.clone())),
            worker::spawn(kinds.clone().run()),
            worker::spawn(census::record_workers(control.clone(), observer)),
        ];
        let checker = control.clone();
        let checks = Batcher::start(move |checks: Vec<TagList>| {
            let control = checker.clone();
            async move {
                let standings = control.check(&scripts::CHECK, &checks).await;
                standings.into_iter().flatten().map(Some).collect()
            }
        });
        Self {
            follower,
            control,
            data,
            evictor,
            drain,
            checks,
            backlog: store.backlog.clone(),
            kinds,
            tasks,
        }
    }

    /// Checks that Redis answers, and allows all that the cache needs.
    pub async fn verify(&self) -> Result<(), Error> {
        let checks = health::verify(self.control.clone(), self.data.clone());
        let kinds = self.kinds.clone();
        worker::run(async move {
            checks.await?;
            kinds.record().await;
            Ok(())
        })
        .await
    }

    /// Has the same checks made in the background, where a failure is an outage.
    pub fn verify_later(&self) {
        self.control.link.alarm.notify_one();
    }
}

impl Coordinator for RedisCoordinator {
    fn submit(&self, change: Change<'_>) -> Receipt {
        self.evictor.submit(change)
    }

    fn place_intent(&self, tags: &TagSet) -> Option<(u64, announcement::Listener<()>)> {
        self.evictor.intents.place(tags)
    }

    fn end_intent(&self, id: u64, is_fulfilled: bool) {
        self.evictor.end_intent(id, is_fulfilled);
    }

    fn begin_reading(&self) {
        self.follower.note_read();
    }

    fn head(&self) -> Reply<'_, Stamp> {
        Box::pin(async { self.standing(TagList::from_text("")).await?.head() })
    }

    fn validate(&self, tags: TagList, stamp: Stamp) -> Reply<'_, Verdict> {
        Box::pin(async move { self.standing(tags).await?.judge(stamp) })
    }

    fn standing(&self, tags: TagList) -> Reply<'_, Standing> {
        Box::pin(async { self.checks.ask(tags).await.ok_or(NoAnswer) })
    }

    fn is_up(&self) -> bool {
        self.control.link.is_up()
    }

    fn away_for(&self) -> Duration {
        self.control.view.lease.lapsed_for()
    }

    fn describe(&self, stats: &mut Stats) {
        (stats.retry_depth, stats.retry_age) = self.evictor.queue.lock().retries();
        stats.redis_up = Some(self.is_up());
    }

    fn shutdown(&self, deadline: Instant) -> BoxFuture<'_, Result<(), Error>> {
        self.control.wake.notify_one();
        self.evictor.queue.lock().stop_renewing_holds();
        let has_left = || !self.follower.is_following() && self.backlog.is_empty();
        Box::pin(finish(&self.evictor, &self.drain, has_left, deadline))
    }
}

async fn finish(
    evictor: &Evictor,
    drain: &Drain,
    has_left: impl Fn() -> bool,
    deadline: Instant,
) -> Result<(), Error> {
    let is_done = || evictor.queue.lock().undelivered() == 0 && drain.is_idle() && has_left();
    while !is_done() && !clock::until(deadline).is_zero() {
        worker::sleep(Duration::from_millis(5)).await;
    }
    let undelivered = evictor.queue.lock().undelivered();
    match undelivered {
        0 => Ok(()),
        count => Err(Error::Undelivered(count)),
    }
}

impl Drop for RedisCoordinator {
    fn drop(&mut self) {
        self.follower.stop();
        let (evictor, drain) = (self.evictor.clone(), self.drain.clone());
        let tasks = std::mem::take(&mut self.tasks);
        worker::spawn(async move {
            if let Err(error) = finish(&evictor, &drain, || true, clock::after(LINGER)).await {
                tracing::error!(%error, "a cache was dropped while Redis was away");
            }
            tasks.iter().for_each(JoinHandle::abort);
        });
    }
}
