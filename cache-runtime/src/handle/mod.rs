//! Database handles among a call's arguments: is the call in its caller's transaction?
//!
//! An argument is asked if its type can answer (`ask`), and is otherwise judged by the name of its
//! real type (`name`), which sees through aliases and generics.

mod ask;
mod memo;
mod name;

pub use ask::{Ask, DatabaseHandle};

/// When a function's writes are committed, as far as its arguments tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Commit {
    /// Before it returns: it was given a pool, or says so.
    Inside,
    /// Most likely before it returns. A connection does not know of a `BEGIN` in plain SQL, and a method
    /// that is given a pool may also have a transaction in `self`.
    Presumed,
    /// Nothing tells. A transaction may be hidden in `self` or in a task-local.
    Unseen,
    /// After it returns: it was given its caller's transaction.
    Later,
}

/// What one argument is. Where several differ, the greatest decides about a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Handle {
    /// Nothing says that it has to do with a database.
    Unrelated,
    /// A pool.
    Autocommit,
    /// A connection that says that no transaction is open.
    Idle,
    /// It may be a handle, but a function that owns or shares one mostly commits by itself.
    Unclear,
    /// A transaction that the function owns, and so ends by itself, unless it returns it.
    OwnedTransaction,
    /// Its name and the way that it is passed suggest that it can hold a transaction.
    Suspect,
    /// A connection that cannot be asked whether it is in a transaction.
    Connection,
    /// The caller's transaction.
    Transaction,
}

/// The verdict on all the arguments of one call.
#[derive(Clone, Copy)]
pub struct Handles {
    greatest: Handle,
    sees_uncommitted: bool,
    has_receiver: bool,
}

impl Handles {
    #[allow(clippy::new_without_default)]
    #[inline]
    pub const fn new() -> Self {
        Self {
            greatest: Handle::Unrelated,
            sees_uncommitted: false,
            has_receiver: false,
        }
    }

    /// `in_transaction = ..`, which overrides the arguments.
    #[inline]
    pub fn declared(in_transaction: bool) -> Self {
        let mut handles = Self::new();
        handles.add(match in_transaction {
            true => Handle::Transaction,
            false => Handle::Autocommit,
        });
        handles
    }

    #[inline]
    pub fn add(&mut self, handle: Handle) {
        self.greatest = self.greatest.max(handle);
        self.sees_uncommitted |= matches!(
            handle,
            Handle::OwnedTransaction | Handle::Connection | Handle::Transaction
        );
    }

    #[inline]
    pub fn add_receiver(&mut self, handle: Handle) {
        self.has_receiver = true;
        self.add(handle);
    }

    /// Whether a read through these handles may see writes that are never committed.
    #[inline]
    pub fn sees_uncommitted(self) -> bool {
        self.sees_uncommitted
    }

    /// Whether a read is uncached only because its connection cannot be asked.
    pub(crate) fn is_unanswerable(self) -> bool {
        self.greatest == Handle::Connection
    }

    /// When a write through these handles, by a function that returns `R`, is committed.
    pub(crate) fn commit<R>(self) -> Commit {
        // As with a receiver, only a known library's transaction counts, and not a suggestive name.
        let output = memo::judge(std::any::type_name::<R>(), name::Role::Receiver);
        match self.greatest {
            Handle::Suspect | Handle::Connection | Handle::Transaction => Commit::Later,
            _ if matches!(output, Handle::OwnedTransaction | Handle::Transaction) => Commit::Later,
            Handle::Autocommit if !self.has_receiver => Commit::Inside,
            Handle::Autocommit | Handle::Idle => Commit::Presumed,
            Handle::Unrelated | Handle::Unclear | Handle::OwnedTransaction => Commit::Unseen,
        }
    }
}

impl Handle {
    #[inline]
    fn answered(in_transaction: bool) -> Self {
        match in_transaction {
            true => Self::Transaction,
            false => Self::Idle,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_that_is_only_named_like_a_transaction_is_committed() {
        struct PaymentTransaction;
        let commit = Handles::declared(false).commit::<Option<PaymentTransaction>>();
        assert_eq!(commit, Commit::Inside);
    }
}
