//! An `#[evicts]` call, from its body's start to its eviction.

use std::pin::Pin;

use super::decide::Ending;
use super::scope::WriteScope;
use crate::context::Context;
use crate::declared::{Mutation, Warning};
use crate::handle::{Commit, Handles};
use crate::{Cache, Targets, Unavailable};

/// One call of an `#[evicts]` function that returns `R`.
pub struct Write<R> {
    mutation: &'static Mutation,
    commit: Commit,
    cache: Cache,
    targets: Targets,
    failed: fn(&R) -> bool,
    refuse: Option<fn(Unavailable) -> R>,
}

impl<R> Write<R> {
    pub fn new(
        mutation: &'static Mutation,
        handles: Handles,
        cache: Option<&Cache>,
        targets: Targets,
        failed: fn(&R) -> bool,
        refuse: Option<fn(Unavailable) -> R>,
    ) -> Self {
        if refuse.is_none() && !targets.strict.is_empty() {
            mutation.warn(Warning::CannotRefuse);
        }
        Self {
            mutation,
            commit: handles.commit::<R>(),
            cache: Context::cache(cache),
            targets,
            failed,
            refuse,
        }
    }

    /// Runs the body and evicts. `from_output` adds the targets of `|ok|`, or their whole kinds if
    /// the output is missing or an `Err`.
    pub fn run<F, T>(self, body: F, from_output: T) -> Pin<Box<impl Future<Output = R>>>
    where
        F: Future<Output = R>,
        T: FnOnce(Option<&R>, &mut Targets),
    {
        let body = Box::pin(body);
        Box::pin(async move {
            let Self {
                mutation,
                commit,
                cache,
                targets,
                failed,
                refuse,
            } = self;
            let scope = WriteScope::of_mutation(mutation, commit, cache.clone(), targets);
            let scope = match scope.await {
                Ok(scope) => scope,
                Err(unavailable) => match refuse {
                    Some(refuse) => return refuse(unavailable),
                    None => cannot_refuse(mutation),
                },
            };
            // What a synchronous body waits for cannot be seen.
            (scope.collector).with(|state| state.waited_elsewhere = mutation.is_blocking);
            let output = {
                let mut unnamed = OutputTargets::<R, _>::new(&scope, from_output);
                let output = scope.enclose(scope.watch(body)).await;
                if !failed(&output) {
                    unnamed.name(&output);
                }
                output
            };
            let ending = match failed(&output) {
                true => Ending::Err,
                false => Ending::Ok,
            };
            scope.end(ending).await;
            // The test that races a write may be on the thread that this one blocks.
            if !mutation.is_blocking {
                cache.0.races.pause().await;
            }
            output
        })
    }
}

/// The `|ok|` targets of a call. If this is dropped before they are named, it adds their kinds.
struct OutputTargets<'a, R, T: FnOnce(Option<&R>, &mut Targets)> {
    scope: &'a WriteScope,
    from_output: Option<T>,
    output: std::marker::PhantomData<fn(&R)>,
}

impl<'a, R, T: FnOnce(Option<&R>, &mut Targets)> OutputTargets<'a, R, T> {
    fn new(scope: &'a WriteScope, from_output: T) -> Self {
        Self {
            scope,
            from_output: Some(from_output),
            output: std::marker::PhantomData,
        }
    }

    fn name(&mut self, output: &R) {
        let tags = self.take(Some(output)).tags;
        self.scope.with_own(|own| own.tags.extend(&tags));
    }

    fn take(&mut self, output: Option<&R>) -> Targets {
        let mut targets = Targets::new();
        if let Some(from_output) = self.from_output.take() {
            from_output(output, &mut targets);
        }
        targets
    }
}

impl<R, T: FnOnce(Option<&R>, &mut Targets)> Drop for OutputTargets<'_, R, T> {
    fn drop(&mut self) {
        let kinds = self.take(None).tags;
        self.scope.with_own(|own| own.lost_kinds = kinds);
    }
}

/// Reached only through a hand-written `Target`, which does not set `STRICT`.
fn cannot_refuse(mutation: &Mutation) -> ! {
    panic!(
        "`{}` did not run, because a strict cluster could not be held; return a `Result` whose \
         error implements `From<Unavailable>` to get this as an error",
        mutation.writer(),
    )
}

/// Makes the cached calls of `refill`, unless their results could not be stored.
pub async fn refill(calls: impl Future<Output = ()>) {
    let context = Context::current();
    if !context.is_uncached() && !context.has_unseen_writes() {
        context.after_own_eviction().enter(calls).await;
    }
}
