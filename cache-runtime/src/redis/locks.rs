//! One loader per key across processes: a lock with a token per load, renewed while the load runs.
//!
//! A lock only saves work. Two loaders of one key both store right values.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ::redis::RedisResult;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

use super::gather::Gather;
use super::link::{Link, Request};
use super::transport::Connection;
use super::{gather_on, scripts};
use crate::{clock, random};

/// How long the lock of a process that died keeps others waiting.
const LIFE: Duration = Duration::from_secs(2);
const RENEWAL: Duration = Duration::from_millis(400);
/// A lock is renewed for at least this long.
const MIN_TENURE: Duration = Duration::from_secs(5);
/// How long a failed reload holds off the next, in every process.
const REST: Duration = Duration::from_millis(500);
const WAKERS: usize = 256;

pub(crate) struct Locks {
    takes: Gather<Take, (u64, Vec<u8>)>,
    ends: Gather<End, ()>,
    /// By token.
    owned: Mutex<HashMap<u64, Owned>>,
    /// Keys share these, so a waiter can be woken for nothing.
    wakers: [Arc<Notify>; WAKERS],
}

struct Owned {
    key: String,
    since: u64,
    /// An older load may be stuck, so its lock is left to run out.
    tenure: Duration,
}

/// A lock that is, or may be, this process's. Dropping it releases it.
pub(crate) struct Lock {
    locks: Arc<Locks>,
    token: u64,
}

pub(crate) struct Attempt {
    /// The lock, or how long its present owner has it for.
    pub lock: Result<Lock, Duration>,
    /// The id of the entry that was there at that moment.
    pub entry: Option<u32>,
    /// The entry's key holds something other than a string.
    pub is_foreign: bool,
}

impl Locks {
    pub(super) fn new(link: &Arc<Link>) -> Self {
        let wakers = std::array::from_fn(|_| Arc::default());
        Self {
            takes: gather_on(link),
            ends: gather_on(link),
            owned: Mutex::default(),
            wakers,
        }
    }

    /// Call it before trying the lock, so that a release just afterwards is not missed.
    pub fn released(&self, hash: u64) -> OwnedNotified {
        self.wakers[hash as usize % WAKERS].clone().notified_owned()
    }

    pub(super) fn wake(&self, hash: u64) {
        self.wakers[hash as usize % WAKERS].notify_waiters();
    }

    pub(super) fn wake_all(&self) {
        self.wakers.iter().for_each(|waker| waker.notify_waiters());
    }

    pub(super) async fn try_take(
        self: &Arc<Self>,
        entry: Arc<str>,
        key: String,
        is_reload: bool,
    ) -> Option<Attempt> {
        // It exists before the request does, so a caller that is cancelled meanwhile releases it.
        let lock = Lock {
            locks: self.clone(),
            token: random::id(),
        };
        let owned = Owned {
            key: key.clone(),
            since: clock::precise(),
            tenure: MIN_TENURE,
        };
        self.owned.lock().insert(lock.token, owned);
        let (life, id) = self
            .takes
            .ask(Take {
                entry,
                lock: key,
                token: text(lock.token),
                is_reload,
            })
            .await?;
        let lock = if life == 0 {
            Ok(lock)
        } else {
            Err(Duration::from_millis(life)).inspect_err(|_| lock.forget())
        };
        Some(Attempt {
            lock,
            is_foreign: id == b"foreign",
            entry: id.try_into().ok().map(u32::from_be_bytes),
        })
    }

    pub(super) async fn renew(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let now = clock::precise();
            for (&token, owned) in &*self.owned.lock() {
                let age = Duration::from_nanos(now.saturating_sub(owned.since));
                if (RENEWAL / 2..owned.tenure).contains(&age) {
                    self.ends.tell(End {
                        lock: owned.key.clone(),
                        token: text(token),
                        action: "renew",
                    });
                }
            }
        }
    }
}

impl Lock {
    pub(super) fn token(&self) -> String {
        text(self.token)
    }

    /// Keeps it for as long as callers `wait` for a load. Any longer, and a load that is stuck
    /// would make every later miss in other processes wait in vain, or be refused.
    pub fn renewed_for(self, wait: Duration) -> Self {
        if let Some(owned) = self.locks.owned.lock().get_mut(&self.token) {
            owned.tenure = wait.max(MIN_TENURE);
        }
        self
    }

    /// Releases it, but holds off other reloads for a moment.
    pub fn rest(self) {
        self.end("rest");
    }

    /// It is not this process's, or no longer.
    pub(super) fn forget(&self) {
        self.locks.owned.lock().remove(&self.token);
    }

    fn end(&self, action: &'static str) {
        let owned = self.locks.owned.lock().remove(&self.token);
        if let Some(Owned { key: lock, .. }) = owned {
            self.locks.ends.tell(End {
                lock,
                token: self.token(),
                action,
            });
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.end("release");
    }
}

fn text(token: u64) -> String {
    format!("{token:016x}")
}

struct Take {
    entry: Arc<str>,
    lock: String,
    token: String,
    is_reload: bool,
}

struct End {
    lock: String,
    token: String,
    action: &'static str,
}

impl Request for Take {
    type Reply = (u64, Vec<u8>);

    fn key(&self) -> &str {
        &self.entry
    }

    async fn send(
        mut connection: Connection,
        _: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<Self::Reply>> {
        let keys: Vec<_> = all
            .iter()
            .flat_map(|take| [take.key(), &take.lock])
            .collect();
        let args: Vec<_> = all
            .iter()
            .map(|take| (&take.token, take.is_reload))
            .collect();
        connection
            .eval(&scripts::LOCK, &keys, (LIFE.as_millis() as u64, args))
            .await
    }
}

impl Request for End {
    type Reply = ();

    fn key(&self) -> &str {
        &self.lock
    }

    async fn send(
        mut connection: Connection,
        channel: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<()>> {
        let args: Vec<_> = all.iter().map(|end| (&end.token, end.action)).collect();
        let args = (
            channel,
            LIFE.as_millis() as u64,
            REST.as_millis() as u64,
            args,
        );
        connection
            .eval::<()>(&scripts::UNLOCK, &Self::keys(all), args)
            .await?;
        Ok(vec![(); all.len()])
    }
}
