//! What is known of an `#[evicts]` function before it is called.

use std::time::Duration;

use super::Mention;
use crate::observe::Warnings;

/// One `#[evicts]` function and its options.
#[derive(Debug)]
pub struct Mutation {
    pub(crate) module: &'static str,
    pub(crate) name: &'static str,
    pub(crate) on_ok: bool,
    pub(crate) again_after: Option<Duration>,
    pub(crate) in_transaction: bool,
    pub(crate) is_undoable: bool,
    pub(crate) commits_itself: bool,
    pub(crate) is_one_transaction: bool,
    pub(crate) targets_output: bool,
    pub(crate) targets: &'static [Mention],
    pub(crate) warnings: Warnings,
}

impl Mutation {
    pub const fn new(module: &'static str, name: &'static str) -> Self {
        let warnings = Warnings::new();
        Self {
            module,
            name,
            on_ok: false,
            again_after: None,
            in_transaction: false,
            is_undoable: false,
            commits_itself: false,
            is_one_transaction: false,
            targets_output: false,
            targets: &[],
            warnings,
        }
    }

    setters! {
        targets(targets: &'static [Mention]) => targets = targets;
        on_ok() => on_ok = true;
        again_after(delay: Duration) => again_after = Some(delay);
        /// It has `|ok|` targets.
        targets_output() => targets_output = true;
        in_transaction() => in_transaction = true;
        /// Its body awaits one call of `transaction`, and nothing else.
        one_transaction() => is_one_transaction = true;
        /// It has `in_transaction = false`.
        commits_itself() => commits_itself = true;
    }

    /// That it writes in its caller's transaction is more than a guess.
    pub const fn undoable(mut self) -> Self {
        self.is_undoable = true;
        self.in_transaction()
    }
}
