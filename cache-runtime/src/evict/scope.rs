//! Write scopes: an `#[evicts]` body, `deferred` or a transaction, and what happens when one ends.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tracing::{Instrument, Span};

use super::change::Receipt;
use super::collector::Collector;
use super::debt::Debt;
use super::hold::Hold;
use super::later::Later;
use crate::cluster::TagSet;
use crate::context::Context;
use crate::declared::Mutation;
use crate::observe::{Warning, spans};
use crate::{Cache, Error, Targets, Unavailable};

/// How long a commit that was on its way may take to land.
pub(super) const AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Succeeded,
    /// An `Err`, or the end of `deferred`, which does not look into its output.
    Failed,
    /// A panic, a dropped future, or a commit without an answer.
    Unknown,
    /// A savepoint ended, and the transaction around it goes on.
    Uncommitted,
}

/// If it is dropped before `end`, it ends as `Unknown`.
pub(crate) struct Scope {
    outer: Context,
    pub(super) collector: Arc<Collector>,
}

impl Scope {
    pub(super) fn new(own: Option<(&'static Mutation, Debt)>) -> Self {
        let outer = Context::current();
        Self {
            collector: Arc::new(Collector::new(outer.writes.clone(), own)),
            outer,
        }
    }

    /// Holds the strict clusters among `targets` first.
    pub async fn of_mutation(
        mutation: &'static Mutation,
        cache: Cache,
        targets: Targets,
    ) -> Result<Self, Unavailable> {
        let mut debt = Debt::new(cache, targets.tags);
        debt.is_undoable = mutation.is_undoable;
        if !targets.strict.is_empty() {
            let mut hold = Hold::new(&debt.cache);
            hold.add(&targets.strict)
                .settled()
                .await
                .map_err(|_| Unavailable::not_held())?;
            debt.holds.push(hold);
        }
        Ok(Self::new(Some((mutation, debt))))
    }

    pub fn enclose<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        Context {
            writes: Some(self.collector.clone()),
            ..self.outer.clone()
        }
        .enter(body)
    }

    /// Notes whether the body waits outside a transaction: that may be a write which is still running.
    pub fn watch<F: Future>(
        &self,
        mut body: Pin<Box<F>>,
    ) -> impl Future<Output = F::Output> + use<F> {
        let collector = self.collector.clone();
        poll_fn(move |context| {
            let poll = body.as_mut().poll(context);
            if poll.is_pending() {
                collector.with(|state| state.waited_elsewhere |= state.transactions == 0);
            }
            poll
        })
    }

    pub fn add(&mut self, targets: &Targets) {
        self.collector.with(|state| {
            if let Some((_, debt)) = &mut state.own {
                debt.tags.extend(&targets.tags);
            }
        });
    }

    /// A failure to deliver is counted, logged and retried; the write's own result stands.
    pub async fn end(&self, ending: Ending) {
        let mut span = Span::none();
        self.collector.with(|state| {
            let own = state.own.as_ref();
            span = spans::eviction(own.map(|own| own.0), own.map(|own| &own.1.tags));
        });
        for receipt in span.in_scope(|| self.settle(ending)) {
            let _ = receipt.settled().instrument(span.clone()).await;
        }
    }

    pub(super) fn settle(&self, ending: Ending) -> Vec<Receipt> {
        let Some(mut state) = self.collector.close() else {
            return Vec::new();
        };
        let mutation = state.own.as_ref().map(|own| own.0);
        let is_undone =
            |m: &Mutation| m.on_ok || (m.is_one_transaction && state.only_rolled_back());
        let changed_nothing = ending == Ending::Failed && mutation.is_some_and(is_undone);
        // The `Err` may be a timeout, which leaves its statement running. After nothing but a
        // rollback none is left, but one may have been answered before the body had to wait.
        let is_settled = changed_nothing || (mutation.is_some() && state.only_rolled_back());
        let may_have_given_up = ending == Ending::Failed && mutation.is_some() && !is_settled;
        let again_after = match (mutation.and_then(|m| m.again_after), ending) {
            _ if changed_nothing => None,
            (None, Ending::Failed) if is_settled => None,
            (None, Ending::Failed | Ending::Unknown) => Some(AGAIN_AFTER),
            (given, _) => given,
        };
        let is_savepoint = ending == Ending::Uncommitted;
        let is_uncommitted =
            is_savepoint || state.is_uncommitted || mutation.is_some_and(|m| m.in_transaction);
        let is_undoable = is_savepoint || mutation.is_some_and(|m| m.is_undoable);
        let lacks_targets =
            ending != Ending::Succeeded && mutation.is_some_and(|m| m.targets_output);
        let outer = self.collector.outer.as_deref();
        if let Some((_, mut own)) = state.own.take() {
            if changed_nothing {
                own.tags = TagSet::default();
            }
            state.debts.push(own);
        }
        let mut debts = Vec::new();
        for mut debt in state.debts {
            debt.again_after = debt.again_after.max(again_after);
            debt.is_in_doubt |= ending == Ending::Unknown;
            // A debt without tags has been rolled back.
            debt.is_in_doubt |= may_have_given_up && !debt.tags.is_empty();
            debt.is_undoable &= is_undoable && outer.is_some();
            if lacks_targets {
                debt.watchers.clear();
            }
            debt.add_to(&mut debts);
        }

        let mut receipts = Vec::new();
        for mut debt in debts {
            if let Some(outer) = outer {
                let may_have_committed = mutation.is_none() && !is_uncommitted;
                if may_have_committed || !outer.defers {
                    receipts.push(debt.evict());
                    // The outer call may last much longer than this delay.
                    if let Some(delay) = debt.again_after {
                        Later::schedule(&debt.cache, delay, &debt.tags, Vec::new());
                    }
                }
                match outer.take_on(debt) {
                    Some(refused) => debt = refused,
                    None => continue,
                }
            }
            if is_uncommitted {
                if let Some(mutation) = mutation {
                    mutation.warn(Warning::WriteInTransaction);
                }
                receipts.push(debt.hold_for_transaction());
            } else {
                debt.pay(&mut receipts);
            }
        }
        receipts
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.settle(Ending::Unknown);
    }
}

/// Runs a transaction, and makes the evictions inside it when it ends, however it ends.
///
/// An eviction before the commit would let a reader cache the old row again. Inside, cached calls
/// run their bodies and store nothing, so they see the transaction's writes and never publish them.
/// The evictions are repeated a second later, in case a commit was still on its way.
///
/// ```
/// use cache_runtime::{Cluster, deferred, evicts};
/// # struct Transaction;
/// # impl Transaction { async fn commit(self) -> std::io::Result<()> { Ok(()) } }
/// # async fn begin() -> std::io::Result<Transaction> { Ok(Transaction) }
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// #[evicts(Project(id))]
/// async fn rename(tx: &mut Transaction, id: u64, name: &str) -> std::io::Result<()> {
///     // UPDATE projects ...
/// #   Ok(())
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// deferred(async {
///     let mut tx = begin().await?;
///     rename(&mut tx, 42, "Apollo").await?;
///     tx.commit().await
/// })
/// .await?;
/// # Ok(()) }
/// ```
pub async fn deferred<F: Future>(transaction: F) -> F::Output {
    let scope = Scope::new(None);
    let output = scope.enclose(transaction).await;
    scope.end(Ending::Failed).await;
    output
}

/// Evicts now, and again when the enclosing scope ends, if there is one.
pub(crate) async fn by_hand(cache: Cache, targets: Targets) -> Result<(), Error> {
    let span = spans::eviction(None, Some(&targets.tags));
    let debt = Debt::new(cache, targets.tags);
    let receipt = debt.evict();
    if let Some(outer) = Context::current().writes {
        outer.take_on(debt);
    }
    receipt.settled().instrument(span).await
}
