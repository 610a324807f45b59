//! The Redis tier. Its tasks run on the cache's own thread, and callers hand their requests to them
//! unless `lanes` has a shorter way.

mod address;
mod bloom;
mod build;
mod census;
mod control;
mod drain;
mod entries;
mod evictor;
mod follower;
pub(crate) mod gather;
mod health;
#[cfg(feature = "admin")]
mod inspect;
mod journal;
mod keys;
mod kinds;
mod lanes;
pub(crate) mod link;
mod listener;
mod locks;
mod readers;
mod record;
mod replicas;
mod request;
mod scripts;
mod survey;
mod time;
pub(crate) mod transport;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use tokio::task::JoinHandle;

pub(crate) use self::address::Address;
use self::address::Functions;
use self::control::{Check, Control};
use self::drain::{Drain, Enlist};
use self::entries::{Get, Store};
use self::evictor::Evictor;
use self::gather::Gather;
#[cfg(feature = "admin")]
pub(crate) use self::inspect::{Described, Inspector, Scanner};
#[cfg(feature = "admin")]
pub(crate) use self::keys::{Keys, has_set};
#[cfg(feature = "admin")]
pub(crate) use self::kinds::KindReader;
use self::kinds::KindRecorder;
use self::lanes::Lanes;
use self::link::Link;
use self::locks::Locks;
pub(crate) use self::locks::{Attempt, Lock};
pub(crate) use self::record::Record;
pub(crate) use self::time::RedisTime;
pub(crate) use self::transport::Endpoint;
use crate::cluster::TagList;
use crate::evict::{Change, Receipt};
use crate::observe::Observer;
use crate::settings::Settings;
use crate::validity::{Stamp, View};
use crate::{Error, clock, worker};

/// How long a cache that nobody holds any more keeps trying to deliver its evictions.
const LINGER: Duration = Duration::from_secs(60);

pub(crate) struct Remote {
    control: Arc<Control>,
    pub data: Arc<Link>,
    evictor: Arc<Evictor>,
    drain: Arc<Drain>,
    pub locks: Arc<Locks>,
    lanes: Arc<Lanes>,
    checks: Gather<Check, Stamp>,
    enlists: Gather<Enlist, ()>,
    filter_tests: Gather<bloom::Test, Option<bool>>,
    functions: Functions,
    kinds: Arc<KindRecorder>,
    follower: OnceLock<JoinHandle<()>>,
    tasks: Vec<JoinHandle<()>>,
}

impl Remote {
    pub fn start(
        endpoint: Endpoint,
        settings: &Settings,
        view: Arc<View>,
        observer: Arc<Observer>,
    ) -> Self {
        let control = Arc::new(Control::new(endpoint.clone(), settings, view));
        let data = Arc::new(Link::new(endpoint, &control.keys.channel, settings.timeout));
        let locks = Arc::new(Locks::new(&data));
        let drain = Arc::new(Drain::new(control.clone(), data.clone(), observer.clone()));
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
        let checks = Gather::start(move |checks: Vec<Check>| {
            let control = checker.clone();
            async move {
                control
                    .check(&checks)
                    .await
                    .into_iter()
                    .flatten()
                    .map(Some)
                    .collect()
            }
        });
        Self {
            lanes: Lanes::new(&data),
            filter_tests: data.gather(),
            enlists: Gather::unhurried(data.sender()),
            functions: Functions::new(settings.build_id.clone()),
            follower: OnceLock::new(),
            control,
            data,
            evictor,
            drain,
            locks,
            checks,
            kinds,
            tasks,
        }
    }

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

    /// Takes a lease from now on. A process that only writes never does, so nobody waits for it.
    pub fn begin_reading(&self) {
        self.follower
            .get_or_init(|| worker::spawn(follower::follow(self.control.clone())));
    }

    pub fn is_up(&self) -> bool {
        self.control.link.is_up()
    }

    pub fn time(&self) -> &RedisTime {
        &self.control.time
    }

    /// Here and below, `None` means that Redis did not answer or refused.
    pub async fn get(&self, address: &Address) -> Option<Option<Bytes>> {
        self.lanes.get(Get(address.key.clone())).await
    }

    /// The head, if the entry is valid there or none is given; otherwise `Stamp::NONE`.
    pub async fn check(&self, entry: Option<(TagList, Stamp)>) -> Option<Stamp> {
        self.checks.ask(Check(entry)).await
    }

    pub async fn try_lock(&self, address: &Address, is_reload: bool) -> Option<Attempt> {
        let (entry, lock) = (address.key.clone(), self.control.keys.lock(address.hash));
        self.locks
            .try_take(&self.lanes, entry, lock, is_reload)
            .await
    }

    /// Stores a record for `life`, lists it in its clusters, and releases the lock.
    pub async fn store(
        &self,
        address: &Address,
        record: &Record,
        life: Duration,
        lock: Option<Lock>,
    ) -> Option<()> {
        let life = life.as_millis().max(1) as u64;
        self.enlist(&address.key, record.tags.iter(), life);
        let store = Store {
            entry: address.key.clone(),
            record: record.encode(),
            life,
            lock,
        };
        self.lanes.store(store).await
    }

    /// Lists a key that lives for `life` milliseconds in the sets of its clusters.
    fn enlist<'a>(&self, key: &str, tags: impl Iterator<Item = &'a str>, life: u64) {
        let keys = &self.control.keys;
        for cluster in tags.filter(|tag| keys::has_set(tag)) {
            self.enlists.tell(Enlist {
                set: keys.set(cluster),
                member: keys.member(cluster, key).into(),
                life,
            });
        }
    }

    pub fn submit(&self, change: Change<'_>) -> Receipt {
        self.evictor.submit(change)
    }

    pub fn retries(&self) -> (usize, Duration) {
        self.evictor.retries()
    }

    /// The lease must have been ended.
    pub async fn shutdown(&self, deadline: u64) -> Result<(), Error> {
        self.control.wake.notify_one();
        self.evictor.stop_renewing_holds();
        let has_left = || self.follower.get().is_none_or(JoinHandle::is_finished);
        finish(&self.evictor, &self.drain, has_left, deadline).await
    }
}

async fn finish(
    evictor: &Evictor,
    drain: &Drain,
    has_left: impl Fn() -> bool,
    deadline: u64,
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

impl Drop for Remote {
    fn drop(&mut self) {
        self.control.view.lease.end();
        self.control.wake.notify_one();
        let (evictor, drain, tasks) = (
            self.evictor.clone(),
            self.drain.clone(),
            std::mem::take(&mut self.tasks),
        );
        worker::spawn(async move {
            if let Err(error) = finish(&evictor, &drain, || true, clock::after(LINGER)).await {
                tracing::error!(%error, "a cache was dropped while Redis was away");
            }
            tasks.iter().for_each(JoinHandle::abort);
        });
    }
}
