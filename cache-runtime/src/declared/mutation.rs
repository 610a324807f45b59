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

    pub const fn targets(mut self, targets: &'static [Mention]) -> Self {
        self.targets = targets;
        self
    }

    pub const fn on_ok(mut self) -> Self {
        self.on_ok = true;
        self
    }

    pub const fn again_after(mut self, delay: Duration) -> Self {
        self.again_after = Some(delay);
        self
    }

    /// It has `|ok|` targets.
    pub const fn targets_output(mut self) -> Self {
        self.targets_output = true;
        self
    }

    pub const fn in_transaction(mut self) -> Self {
        self.in_transaction = true;
        self
    }

    /// That it writes in its caller's transaction is more than a guess.
    pub const fn undoable(mut self) -> Self {
        self.is_undoable = true;
        self.in_transaction()
    }

    /// Its body awaits one call of `transaction`, and nothing else.
    pub const fn one_transaction(mut self) -> Self {
        self.is_one_transaction = true;
        self
    }

    /// It has `in_transaction = false`.
    pub const fn commits_itself(mut self) -> Self {
        self.commits_itself = true;
        self
    }
}
