//! An `#[evicts]` call: what is evicted, and when, for each way that its body can end.

use std::pin::Pin;

use super::scope::{Ending, Scope};
use crate::context::Context;
use crate::declared::Mutation;
use crate::{Cache, Targets, Unavailable};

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
