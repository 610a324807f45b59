//! The eviction decision: what the end of a write scope calls for. It has no side effects.
//!
//! One principle runs through it. A guess about a transaction may add protection, but only the
//! user's own `on = ok` may cancel an eviction.

use std::time::Duration;

use crate::context::{AGAIN_AFTER, Doubt};
use crate::handle::Commit;

/// An `Err` that took this long may be a timeout, which leaves its statement running.
pub(super) const POSSIBLE_TIMEOUT: Duration = Duration::from_millis(50);

/// How a scope ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    /// An `#[evicts]` body returned anything but an `Err`.
    Ok,
    /// An `#[evicts]` body returned an `Err`.
    Err,
    /// `deferred` returned. It does not look into its output.
    Unobserved,
    /// The database confirmed a commit or a rollback.
    Confirmed,
    /// A savepoint ended, and the transaction around it goes on.
    Savepoint,
    /// A panic, a dropped future, or a commit without an answer.
    Unknown,
}

/// What the body was seen to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    /// It waited only inside transactions that report their outcome, and all were rolled back.
    OnlyRollbacks,
    /// The same, but at least one was not rolled back.
    OnlyTransactions,
    /// It made a savepoint in a transaction that it did not begin.
    Savepoint,
    /// Anything else.
    Other,
}

/// The innermost scope around this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Enclosure {
    None,
    /// A request scope, in the request's own task.
    Request,
    /// A request scope that may end long after the commit, or before it: in a spawned task, or while its
    /// response streams.
    DistantRequest,
    /// An `#[evicts]` call, which may go on for long after its commit.
    Mutation,
    /// `deferred` or a transaction, which does all the evicting for the calls inside it.
    Deferring,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub ending: Ending,
    pub commit: Commit,
    pub activity: Activity,
    pub enclosure: Enclosure,
    /// Whether the body took `POSSIBLE_TIMEOUT` or longer.
    pub was_slow: bool,
    pub on_ok: bool,
    pub again_after: Option<Duration>,
}

impl Facts {
    /// The facts of `Cache::evict`, which is a mutation without a body.
    pub fn by_hand(commit: Commit, enclosure: Enclosure) -> Self {
        Self {
            ending: Ending::Ok,
            commit,
            activity: Activity::Other,
            enclosure,
            was_slow: false,
            on_ok: false,
            again_after: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Leave the eviction to the enclosing scope.
    Defer,
    /// Evict now, and have the enclosing scope evict again.
    EvictAndDefer,
    /// Evict now, and have the request evict again before its response leaves.
    EvictAndTellRequest,
    /// Keep the clusters uncached for as long as a transaction may stay open.
    Hold,
    /// As `Hold`, and have the request evict too.
    HoldAndTellRequest,
    Evict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Plan {
    /// Whether the scope's own targets count. Those of the calls inside it always do.
    pub has_written: bool,
    /// Whether whole kinds stand in for `|ok|` targets that were never named. A quick `Err` is most
    /// often a rejected request, which must not be able to empty a kind.
    pub evicts_lost_kinds: bool,
    pub action: Action,
    /// Whether entries that are loaded just after the eviction are to be short-lived.
    pub has_backstop: bool,
    pub again_after: Option<Duration>,
    pub doubt: Doubt,
}

pub(super) fn decide(facts: Facts) -> Plan {
    let Facts {
        ending,
        activity,
        enclosure,
        on_ok,
        ..
    } = facts;
    let commit = match (facts.commit, ending, activity) {
        (_, Ending::Savepoint, _) | (_, _, Activity::Savepoint) => Commit::Later,
        (_, Ending::Confirmed, _) => Commit::Inside,
        (
            Commit::Unseen | Commit::Presumed,
            _,
            Activity::OnlyRollbacks | Activity::OnlyTransactions,
        ) => Commit::Inside,
        (commit, ..) => commit,
    };
    let has_written = !(ending == Ending::Err && on_ok);
    // A statement cannot outlive its transaction, so the enclosing scope decides about repeats.
    let is_enclosed = commit == Commit::Later && enclosure == Enclosure::Deferring;
    let doubt = match ending {
        Ending::Unknown => Doubt::Serious,
        Ending::Err if !has_written || is_enclosed || activity == Activity::OnlyRollbacks => {
            Doubt::None
        }
        Ending::Err if facts.was_slow => Doubt::Serious,
        Ending::Err => Doubt::Slight,
        _ => Doubt::None,
    };
    let needs_repeat = doubt == Doubt::Slight || ending == Ending::Unobserved;
    let again_after = facts
        .again_after
        .filter(|_| has_written)
        .or(needs_repeat.then_some(AGAIN_AFTER));

    let is_mutation = matches!(ending, Ending::Ok | Ending::Err);
    let action = match (enclosure, commit) {
        (Enclosure::Deferring, Commit::Later) => Action::Defer,
        (Enclosure::Deferring, _) if is_mutation => Action::Defer,
        (Enclosure::Deferring | Enclosure::Mutation, _) => Action::EvictAndDefer,
        (Enclosure::None, Commit::Later) => Action::Hold,
        (Enclosure::None, _) | (_, Commit::Inside) => Action::Evict,
        (Enclosure::DistantRequest, Commit::Later) => Action::HoldAndTellRequest,
        // A dropped call may have left its transaction to a task that outlives the request.
        (_, Commit::Later) if ending == Ending::Unknown => Action::HoldAndTellRequest,
        (Enclosure::Request | Enclosure::DistantRequest, _) => Action::EvictAndTellRequest,
    };
    // A request may go on for long after the commit, and the backstop covers that time.
    let may_be_early = (commit == Commit::Unseen && !on_ok)
        || (commit == Commit::Later && action == Action::EvictAndTellRequest);
    Plan {
        has_written,
        evicts_lost_kinds: doubt == Doubt::Serious,
        action,
        // After any other ending, the repeated eviction does the backstop's job.
        has_backstop: ending == Ending::Ok && may_be_early,
        again_after,
        doubt,
    }
}

#[cfg(test)]
mod tests;
