//! An `#[evicts]` call: what is evicted, and when, for each way that its body can end.

use std::pin::Pin;
use std::time::Duration;

use super::scope::{Ending, Scope};
use crate::context::Context;
use crate::impact::Mention;
use crate::observe::Warnings;
use crate::{Cache, Targets, Unavailable};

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

/// One call of an `#[evicts]` function that returns `R`.
pub struct Write<R> {
    mutation: &'static Mutation,
    cache: Cache,
    targets: Targets,
    failed: fn(&R) -> bool,
    refuse: Option<fn(Unavailable) -> R>,
}

impl<R> Write<R> {
    pub fn new(
        mutation: &'static Mutation,
        cache: Option<&Cache>,
        targets: Targets,
        failed: fn(&R) -> bool,
        refuse: Option<fn(Unavailable) -> R>,
    ) -> Self {
        Self {
            mutation,
            cache: Context::cache(cache),
            targets,
            failed,
            refuse,
        }
    }

    /// Runs the body and evicts. `from_output` adds the targets of `|ok|`.
    pub fn run<F, T>(self, body: F, from_output: T) -> Pin<Box<impl Future<Output = R>>>
    where
        F: Future<Output = R>,
        T: FnOnce(&R, &mut Targets),
    {
        let body = Box::pin(body);
        Box::pin(async move {
            let Self {
                mutation,
                cache,
                targets,
                failed,
                refuse,
            } = self;
            let mut scope = match Scope::of_mutation(mutation, cache, targets).await {
                Ok(scope) => scope,
                Err(unavailable) => match refuse {
                    Some(refuse) => return refuse(unavailable),
                    None => cannot_refuse(mutation),
                },
            };
            let output = scope.enclose(scope.watch(body)).await;
            let mut more = Targets::new();
            from_output(&output, &mut more);
            scope.add(&more);
            let ending = if failed(&output) {
                Ending::Failed
            } else {
                Ending::Succeeded
            };
            scope.end(ending).await;
            output
        })
    }
}

/// Reached only through a hand-written `Target`, whose type does not show that it is strict.
fn cannot_refuse(mutation: &Mutation) -> ! {
    panic!(
        "`{}::{}` did not run, because a strict cluster could not be held; return a `Result` whose \
         error implements `From<Unavailable>` to get this as an error",
        mutation.module, mutation.name,
    )
}

/// Whether a cached call made here would store its result.
pub fn may_refill() -> bool {
    !Context::current().is_uncached()
}
