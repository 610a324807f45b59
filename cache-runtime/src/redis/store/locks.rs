//! One loader per key across processes: a lock with a token per load, renewed while the load runs.
//!
//! A lock only saves work. Two loaders of one key both store right values.

use std::sync::Arc;
use std::time::Duration;

use ::redis::RedisResult;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use xxhash_rust::xxh3::xxh3_64;

use super::claims::{PlainTake, Take, UNTRIED};
use super::direct::DirectConnection;
use super::large::{Contents, SMALL};
use super::scripts;
use crate::backend::{Backlog, Bid, Lock, LockState, Room};
use crate::clock::{self, Instant};
use crate::random;
use crate::redis::connection::{Batcher, Connection, Link, Request};
use crate::redis::keys::hex;

/// How long the lock of a process that died keeps others waiting.
pub(super) const LIFE: Duration = Duration::from_secs(2);
const RENEWAL: Duration = Duration::from_millis(400);
/// A lock is renewed for at least this long.
const MIN_TENURE: Duration = Duration::from_secs(5);
/// How long a failed load is reported to those who try its lock, and holds off reloads.
const REST: Duration = Duration::from_millis(500);
const WAKERS: usize = 256;

pub(crate) struct Locks {
    ends: Batcher<End, ()>,
    backlog: Backlog,
    /// By token.
    owned: Mutex<HashMap<u64, Owned>>,
    /// Keys share these, so a waiter can be woken for nothing.
    wakers: [Arc<Notify>; WAKERS],
}

/// A lock's key, and the token with which one load takes it.
#[derive(Clone)]
pub(super) struct Claim {
    pub key: Arc<str>,
    pub token: u64,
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
    pub(super) fn new(link: &Arc<Link>, backlog: Backlog) -> Self {
        let wakers = std::array::from_fn(|_| Arc::default());
        Self {
            ends: link.batcher(),
            backlog,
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

    /// Reads the entry, and tries its lock. `largest` is the size of its function's largest record.
    pub(super) async fn try_take(
        self: &Arc<Self>,
        direct: &Arc<DirectConnection>,
        entry: Arc<str>,
        key: Arc<str>,
        bid: Bid,
        largest: usize,
    ) -> Option<(LockState, Contents)> {
        let owned = Owned {
            key: key.clone(),
            since: clock::coarse(),
            tenure: bid.tenure.max(MIN_TENURE),
        };
        let token = random::id();
        self.owned.lock().insert(token, owned);
        // The guard is made before the request is sent, so that a cancelled caller still releases the lock.
        let lock = Arc::new(LockGuard {
            locks: self.clone(),
            claim: Claim { key, token },
        });
        let take = Take {
            entry,
            bid,
            lock: lock.clone(),
        };
        // After an eviction many processes want one lock, and a needless holder would scatter them.
        let (contents, contender) = match largest {
            1..=SMALL if !bid.is_repeat && bid.seen.is_none() => {
                direct.take_plainly(PlainTake(take)).await?
            }
            _ => direct.take(take).await?,
        };
        let lock = Arc::into_inner(lock)?;
        let state = match contender {
            None => LockState::Taken(Lock(Box::new(lock))),
            Some((owner, life)) => {
                lock.forget();
                match owner.as_slice() {
                    UNTRIED => LockState::Untried,
                    b"rest" => LockState::Failed,
                    owner => LockState::Busy {
                        owner: xxh3_64(owner),
                        remaining: Duration::from_millis(life),
                    },
                }
            }
        };
        Some((state, contents))
    }

    pub async fn renew(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let now = clock::precise();
            for (&token, owned) in &*self.owned.lock() {
                let age = now - owned.since;
                if (RENEWAL / 2..owned.tenure).contains(&age) {
                    let key = owned.key.clone();
                    self.send(Claim { key, token }, Action::Renew);
                }
            }
        }
    }

    fn send(&self, claim: Claim, action: Action) {
        // Its room makes a shutdown wait for it. If there is none, the shutdown has other work to wait for.
        let _room = self.backlog.try_reserve(0);
        self.ends.tell(End {
            claim,
            action,
            _room,
        });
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
            self.locks.send(self.claim.clone(), action);
        }
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        self.end(Action::Release);
    }
}

struct End {
    claim: Claim,
    action: Action,
    _room: Option<Room>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Renew,
    Rest,
    Release,
}

impl Request for End {
    type Reply = ();

    fn key(&self) -> &str {
        &self.claim.key
    }

    async fn send(connection: Connection, channel: &str, all: &[&Self]) -> RedisResult<Vec<()>> {
        for action in [Action::Release, Action::Rest, Action::Renew] {
            let chosen = all.iter().filter(|end| end.action == action);
            let claims: Vec<_> = chosen.map(|end| &end.claim).collect();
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
    let pairs = claims.iter().map(|claim| (&*claim.key, hex(claim.token)));
    let (keys, tokens): (Vec<_>, Vec<_>) = pairs.unzip();
    let tokens: Vec<_> = tokens.iter().map(|token| &token[..]).collect();
    let args = (channel, action, life.as_millis() as u64, tokens);
    connection.eval(&scripts::UNLOCK, &keys, args).await
}
