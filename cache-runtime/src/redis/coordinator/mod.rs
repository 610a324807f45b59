//! Ordering evictions through Redis: the control state, leases, and the wait for readers.

mod control;
mod evictor;
mod follower;
mod health;
mod hot_clusters;
mod kinds;
mod listener;
mod readers;
pub(crate) mod scripts;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;

#[cfg(feature = "admin")]
pub(crate) use self::control::State;
pub(crate) use self::control::{Check, Control};
use self::evictor::Evictor;
use self::kinds::KindRecorder;
use super::connection::{Batcher, Link};
use super::store::{Drain, RedisStore};
use crate::backend::{Change, Coordinator, NoAnswer, Receipt, Reply};
use crate::clock::{self, Instant};
use crate::cluster::TagList;
use crate::observe::Observer;
use crate::settings::Settings;
use crate::validity::{Stamp, Verdict};
use crate::{Error, Stats, worker};

/// How long a cache that nobody holds any more keeps trying to deliver its evictions.
const LINGER: Duration = Duration::from_secs(60);

pub(crate) struct RedisCoordinator {
    control: Arc<Control>,
    /// The store's link, whose health is checked together with the control link's.
    data: Arc<Link>,
    evictor: Arc<Evictor>,
    drain: Arc<Drain>,
    checks: Batcher<Check, Verdict>,
    kinds: Arc<KindRecorder>,
    follower: OnceLock<JoinHandle<()>>,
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
        let evictor = Arc::new(Evictor::new(
            control.clone(),
            drain.clone(),
            observer.clone(),
            settings.wait_for_readers,
        ));
        let kinds = Arc::new(KindRecorder::new(control.clone()));
        let tasks = vec![
            worker::spawn(evictor.clone().run()),
            worker::spawn(drain.clone().run()),
            worker::spawn(locks.clone().renew()),
            worker::spawn(listener::listen(control.clone(), locks.clone(), observer)),
            worker::spawn(health::watch(control.clone(), data.clone())),
            worker::spawn(kinds.clone().run()),
        ];
        let checker = control.clone();
        let checks = Batcher::start(move |checks: Vec<Check>| {
            let control = checker.clone();
            async move {
                let verdicts = control.check(&scripts::CHECK, &checks).await;
                verdicts.into_iter().flatten().map(Some).collect()
            }
        });
        Self {
            follower: OnceLock::new(),
            control,
            data,
            evictor,
            drain,
            checks,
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

    fn begin_reading(&self) {
        self.follower
            .get_or_init(|| worker::spawn(follower::follow(self.control.clone())));
    }

    fn head(&self) -> Reply<'_, Stamp> {
        Box::pin(async {
            match self.checks.ask(Check::Head).await {
                Some(Verdict::Valid(head)) => Ok(head),
                _ => Err(NoAnswer),
            }
        })
    }

    fn validate(&self, tags: TagList, stamp: Stamp) -> Reply<'_, Verdict> {
        let check = Check::Entry(tags, stamp);
        Box::pin(async { self.checks.ask(check).await.ok_or(NoAnswer) })
    }

    fn is_up(&self) -> bool {
        self.control.link.is_up()
    }

    fn away_for(&self) -> Duration {
        self.control.view.lease.lapsed_for()
    }

    fn describe(&self, stats: &mut Stats) {
        (stats.retry_depth, stats.retry_age) = self.evictor.retries();
        stats.redis_up = Some(self.is_up());
    }

    fn shutdown(&self, deadline: Instant) -> BoxFuture<'_, Result<(), Error>> {
        self.control.wake.notify_one();
        self.evictor.stop_renewing_holds();
        let has_left = || self.follower.get().is_none_or(JoinHandle::is_finished);
        Box::pin(finish(&self.evictor, &self.drain, has_left, deadline))
    }
}

async fn finish(
    evictor: &Evictor,
    drain: &Drain,
    has_left: impl Fn() -> bool,
    deadline: Instant,
) -> Result<(), Error> {
    let is_done = || evictor.undelivered() == 0 && drain.is_idle() && has_left();
    while !is_done() && !clock::until(deadline).is_zero() {
        worker::sleep(Duration::from_millis(5)).await;
    }
    match evictor.undelivered() {
        0 => Ok(()),
        count => Err(Error::Undelivered(count)),
    }
}

impl Drop for RedisCoordinator {
    fn drop(&mut self) {
        self.control.view.lease.end();
        self.control.wake.notify_one();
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
