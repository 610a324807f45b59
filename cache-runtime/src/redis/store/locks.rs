//! One loader per key across processes: a lock with a token per load, renewed while the load runs.
//!
//! A lock only saves work. Two loaders of one key both store right values.

use std::sync::Arc;
use std::time::Duration;

use ::redis::RedisResult;
use foldhash::HashMap;
use parking_lot::Mutex;
use smol_str::{SmolStr, format_smolstr};
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use xxhash_rust::xxh3::xxh3_64;

use super::direct::DirectConnection;
use super::scripts;
use crate::backend::{Lock, LockAttempt, LockState};
use crate::clock::{self, Instant};
use crate::random;
use crate::redis::connection::{Batcher, Connection, Link, Request};

/// How long the lock of a process that died keeps others waiting.
const LIFE: Duration = Duration::from_secs(2);
const RENEWAL: Duration = Duration::from_millis(400);
/// A lock is renewed for at least this long.
const MIN_TENURE: Duration = Duration::from_secs(5);
/// How long a failed load is reported to those who try its lock, and holds off reloads.
const REST: Duration = Duration::from_millis(500);
const WAKERS: usize = 256;

pub(crate) struct Locks {
    ends: Batcher<End, ()>,
    /// By token.
    owned: Mutex<HashMap<SmolStr, Owned>>,
    /// Keys share these, so a waiter can be woken for nothing.
    wakers: [Arc<Notify>; WAKERS],
}

/// A lock's key, and the token with which one load takes it.
#[derive(Clone)]
pub(super) struct Claim {
    key: Arc<str>,
    token: SmolStr,
}

struct Owned {
    key: Arc<str>,
    since: Instant,
    /// How long callers wait for a load. An older load may be stuck, so its lock is left to run out.
    tenure: Duration,
}

/// A lock that is, or may be, this process's. Dropping it releases it.
pub(super) struct LockGuard {
    locks: Arc<Locks>,
    claim: Claim,
}

impl Locks {
    pub(super) fn new(link: &Arc<Link>) -> Self {
        let wakers = std::array::from_fn(|_| Arc::default());
        Self {
            ends: link.batcher(),
            owned: Mutex::default(),
            wakers,
        }
    }

    /// Call it before trying the lock, so that a release just afterwards is not missed.
    pub fn released(&self, hash: u64) -> OwnedNotified {
        self.wakers[hash as usize % WAKERS].clone().notified_owned()
    }

    pub fn wake(&self, hash: u64) {
        self.wakers[hash as usize % WAKERS].notify_waiters();
    }

    pub fn wake_all(&self) {
        self.wakers.iter().for_each(|waker| waker.notify_waiters());
    }

    pub(super) async fn try_take(
        self: &Arc<Self>,
        direct: &Arc<DirectConnection>,
        entry: Arc<str>,
        key: Arc<str>,
        tenure: Duration,
    ) -> Option<LockAttempt> {
        let owned = Owned {
            key: key.clone(),
            since: clock::coarse(),
            tenure: tenure.max(MIN_TENURE),
        };
        let token = format_smolstr!("{:016x}", random::id());
        self.owned.lock().insert(token.clone(), owned);
        // The guard is made before the request is sent, so that a cancelled caller still releases the lock.
        let lock = Arc::new(LockGuard {
            locks: self.clone(),
            claim: Claim { key, token },
        });
        let take = Take {
            entry,
            lock: lock.clone(),
        };
        let (contender, id) = direct.take(take).await?;
        let lock = Arc::into_inner(lock)?;
        let state = match contender {
            None => LockState::Taken(Lock(Box::new(lock))),
            Some((owner, life)) => {
                lock.forget();
                match owner.as_slice() {
                    b"rest" => LockState::Failed,
                    owner => LockState::Busy {
                        owner: xxh3_64(owner),
                        remaining: Duration::from_millis(life),
                    },
                }
            }
        };
        Some(LockAttempt {
            state,
            is_foreign: id == b"foreign",
            entry: id.try_into().ok().map(u32::from_be_bytes),
        })
    }

    pub async fn renew(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let now = clock::precise();
            for (token, owned) in &*self.owned.lock() {
                let age = now - owned.since;
                if (RENEWAL / 2..owned.tenure).contains(&age) {
                    let (key, token) = (owned.key.clone(), token.clone());
                    self.ends.tell(End(Claim { key, token }, Action::Renew));
                }
            }
        }
    }
}

impl LockGuard {
    pub(super) fn claim(&self) -> &Claim {
        &self.claim
    }

    pub(super) fn of(lock: Lock) -> Option<Self> {
        lock.0.downcast().ok().map(|guard| *guard)
    }

    /// Releases it, and leaves word that the load has failed.
    pub fn rest(&self) {
        self.end(Action::Rest);
    }

    /// Stops renewing the lock without releasing it, because this process does not own it.
    pub(super) fn forget(&self) {
        self.locks.owned.lock().remove(&self.claim.token);
    }

    fn end(&self, action: Action) {
        let owned = self.locks.owned.lock().remove(&self.claim.token);
        if owned.is_some() {
            self.locks.ends.tell(End(self.claim.clone(), action));
        }
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        self.end(Action::Release);
    }
}

pub(super) struct Take {
    entry: Arc<str>,
    /// Shared until Redis has answered, or the release could overtake this on another connection.
    lock: Arc<LockGuard>,
}

struct End(Claim, Action);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Renew,
    Rest,
    Release,
}

impl Request for Take {
    /// The lock's owner and remaining life unless it was taken, and the id of the entry that is there.
    type Reply = (Option<(Vec<u8>, u64)>, Vec<u8>);

    fn key(&self) -> &str {
        &self.entry
    }

    async fn send(
        mut connection: Connection,
        _: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<Self::Reply>> {
        let claims = || all.iter().map(|take| &take.lock.claim);
        let mut keys = Self::keys(all);
        keys.extend(claims().map(|claim| &*claim.key));
        let tokens: Vec<_> = claims().map(|claim| claim.token.as_str()).collect();
        let args = (LIFE.as_millis() as u64, tokens);
        let (owners, mut ids): (Vec<_>, Vec<Vec<u8>>) =
            connection.eval(&scripts::LOCK, &keys, args).await?;
        ids.resize(owners.len(), Vec::new());
        Ok(owners.into_iter().zip(ids).collect())
    }
}

impl Request for End {
    type Reply = ();

    fn key(&self) -> &str {
        &self.0.key
    }

    async fn send(connection: Connection, channel: &str, all: &[&Self]) -> RedisResult<Vec<()>> {
        for action in [Action::Release, Action::Rest, Action::Renew] {
            let chosen = all.iter().filter(|end| end.1 == action);
            let claims: Vec<_> = chosen.map(|end| &end.0).collect();
            end_all(connection.clone(), channel, action, &claims).await?;
        }
        Ok(vec![(); all.len()])
    }
}

/// The locks must be of one slot.
pub(super) async fn end_all(
    mut connection: Connection,
    channel: &str,
    action: Action,
    claims: &[&Claim],
) -> RedisResult<()> {
    if claims.is_empty() {
        return Ok(());
    }
    let (action, life) = match action {
        Action::Renew => ("renew", LIFE),
        Action::Rest => ("rest", REST),
        Action::Release => ("release", Duration::ZERO),
    };
    let pairs = claims.iter().map(|claim| (&*claim.key, &*claim.token));
    let (keys, tokens): (Vec<_>, Vec<_>) = pairs.unzip();
    let args = (channel, action, life.as_millis() as u64, tokens);
    connection.eval(&scripts::UNLOCK, &keys, args).await
}
