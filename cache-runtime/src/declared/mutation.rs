//! What is known of an `#[evicts]` function before it is called.

use std::fmt;
use std::time::Duration;

use super::Mention;
use super::warning::Warnings;

/// One `#[evicts]` function and its options.
#[derive(Debug)]
pub struct Mutation {
    pub(crate) module: &'static str,
    pub(crate) name: &'static str,
    /// The function is not async.
    pub(crate) is_blocking: bool,
    pub(crate) on_ok: bool,
    pub(crate) again_after: Option<Duration>,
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
            is_blocking: false,
            on_ok: false,
            again_after: None,
            targets_output: false,
            targets: &[],
            warnings,
        }
    }

    setters! {
        targets(targets: &'static [Mention]) => targets = targets;
        blocking() => is_blocking = true;
        on_ok() => on_ok = true;
        again_after(delay: Duration) => again_after = Some(delay);
        /// It has `|ok|` targets.
        targets_output() => targets_output = true;
    }

    pub(crate) fn writer(&self) -> Writer {
        let Self { module, name, .. } = *self;
        Writer { module, name }
    }
}

/// The function that made an eviction, for the log line that says that it came too early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Writer {
    pub module: &'static str,
    pub name: &'static str,
}

impl Writer {
    pub const BY_HAND: Self = Self {
        module: "Cache",
        name: "evict",
    };
    pub const SCOPE: Self = Self {
        module: "cache_runtime",
        name: "deferred",
    };
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}", self.module, self.name)
    }
}
