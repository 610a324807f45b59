//! The seam between a cache and what stands behind it.
//!
//! A [`Coordinator`] orders evictions, and every cache has one. A [`Store`] shares entries between
//! processes, and a cache may have none. The memory hit uses neither, so both are trait objects.

mod backlog;
mod change;
mod habits;
mod in_process;
mod shared_read;
mod standing;
mod store;
mod store_clock;

use std::any::Any;
use std::time::Duration;

use futures_util::future::BoxFuture;

pub(crate) use self::backlog::{Backlog, Room, WeakBacklog};
pub(crate) use self::change::{Change, Receipt};
pub(crate) use self::habits::Habits;
pub(crate) use self::in_process::InProcess;
pub(crate) use self::shared_read::SharedRead;
#[cfg(feature = "redis")]
pub(crate) use self::shared_read::{Records, SharedReply};
pub(crate) use self::standing::Standing;
pub(crate) use self::store::{Address, Bid, Corrupt, Facts, Lock, LockState, Record, Store};
pub(crate) use self::store_clock::StoreClock;
use crate::announcement::Listener;
use crate::clock::Instant;
use crate::cluster::{TagList, TagSet};
use crate::validity::{Stamp, Verdict};
use crate::{Error, Stats};

/// The backend was away, was too slow or refused. It has logged the cause, and the call goes on
/// without it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoAnswer;

pub(crate) type Reply<'a, T> = BoxFuture<'a, Result<T, NoAnswer>>;

/// Orders a namespace's evictions, and keeps this process's `View` of them up to date.
pub(crate) trait Coordinator: Any + Send + Sync {
    /// Starts a change. It goes through whether or not the receipt is awaited, and from now on this
    /// process serves nothing that it ends.
    fn submit(&self, change: Change<'_>) -> Receipt;

    /// Notes that a write of these tags is about to begin, so that they are evicted even if this
    /// process dies. Returns the intent's id, and a signal that it has left the process.
    fn place_intent(&self, _tags: &TagSet) -> Option<(u64, Listener<()>)> {
        None
    }

    /// Withdraws an intent after the changes submitted so far, or else leaves it to become an eviction.
    fn end_intent(&self, _id: u64, _is_fulfilled: bool) {}

    /// Says that this process reads, and so wants a lease. Nobody waits for one that only writes.
    fn begin_reading(&self);

    /// The latest position, for a process without a lease.
    fn head(&self) -> Reply<'_, Stamp>;

    /// Applies the validity rule to an entry that the view cannot vouch for.
    fn validate(&self, tags: TagList, stamp: Stamp) -> Reply<'_, Verdict>;

    /// What `head` and `validate` answer from, for a caller that is still fetching the entry. Only a
    /// cache with a store asks.
    fn standing(&self, _tags: TagList) -> Reply<'_, Standing> {
        Box::pin(async { Err(NoAnswer) })
    }

    /// False while the circuit breaker is open, when a request would get no answer.
    fn is_up(&self) -> bool;

    /// How long the view has gone without news, which `offline` bounds.
    fn away_for(&self) -> Duration;

    /// Fills in the coordinator's part of a snapshot.
    fn describe(&self, stats: &mut Stats);

    /// Delivers what it can by the deadline, and gives the lease back. The lease must have been ended.
    fn shutdown(&self, deadline: Instant) -> BoxFuture<'_, Result<(), Error>>;
}
