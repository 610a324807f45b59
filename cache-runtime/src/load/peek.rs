//! Reading an entry without ever loading it.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Poll;

use super::call::Call;
use super::policy::Policy;
use super::shape::OutputShape;
use super::steps::{Flow, found};
use crate::Tag;

tokio::task_local! {
    /// The entry being peeked at, and whether its call has missed.
    static PEEK: (Tag, Cell<bool>);
}

/// Polls a cached call, and abandons it where it would wait for a loader or run its body.
pub(crate) async fn peek<F: Future>(entry: Tag, call: F) -> Option<F::Output> {
    let mut call = pin!(call);
    let watched = poll_fn(|context| match call.as_mut().poll(context) {
        Poll::Pending if PEEK.with(|(_, has_missed)| has_missed.get()) => Poll::Ready(None),
        poll => poll.map(Some),
    });
    PEEK.scope((entry, Cell::new(false)), watched).await
}

impl Call {
    /// The whole search of a call that is peeked at. After a miss it never ends: [`peek`] drops it.
    pub(super) async fn answer_peek(&mut self) -> Flow {
        if self.is_cached {
            found(self.read_tiers().await)?;
        }
        PEEK.with(|(_, has_missed)| has_missed.set(true));
        pending().await
    }

    pub(super) fn is_peeked_at(&self) -> bool {
        let is_ours = |(entry, _): &(Tag, _)| self.targets.tags.contains(entry);
        self.function().has_handle && PEEK.try_with(is_ours).unwrap_or(false)
    }
}

impl<S: OutputShape> Policy<S> {
    /// The output that memory or Redis holds.
    pub(crate) async fn peek(&self, call: &mut Call) -> Option<S::Output> {
        self.prepare(call);
        while call.is_cached {
            let mut hit = call.read_tiers().await?;
            if let Some(output) = self.take(call, &mut hit) {
                call.serve(&hit);
                return Some(output);
            }
        }
        None
    }
}
