//! Write scopes: an `#[evicts]` body, `deferred` or a transaction, and what happens when one ends.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;

use tracing::{Instrument, Span};

use super::decide::{Action, Activity, Enclosure, Ending, Facts, POSSIBLE_TIMEOUT, Plan, decide};
use crate::backend::Receipt;
use crate::cache::{Hold, Intent};
use crate::cluster::TagSet;
use crate::context::{Collector, Context, Doubt, OwnCall, PendingEviction, ScopeState, Writing};
use crate::declared::Warning;
use crate::declared::{Mutation, Writer};
use crate::handle::Commit;
use crate::observe::spans;
use crate::{Cache, Error, Targets, Unavailable, clock};

/// If it is dropped before `end`, it ends as `Unknown`.
pub(super) struct WriteScope {
    outer: Context,
    pub collector: Arc<Collector>,
    started: clock::Instant,
    /// Keeps the request's other futures from caching what this call has yet to commit.
    _writing: Option<Writing>,
}

impl WriteScope {
    pub fn new(own: Option<OwnCall>) -> Self {
        let outer = Context::current();
        let unseen = own.as_ref().filter(|own| own.commit != Commit::Inside);
        Self {
            _writing: (outer.request.as_ref().zip(unseen))
                .map(|(request, own)| request.begin_write(&own.eviction.tags)),
            collector: Arc::new(Collector::new(outer.writes.clone(), own)),
            started: clock::precise(),
            outer,
        }
    }

    /// Holds the strict clusters among `targets` first.
    pub async fn of_mutation(
        mutation: &'static Mutation,
        commit: Commit,
        cache: Cache,
        targets: Targets,
    ) -> Result<Self, Unavailable> {
        let mut eviction = PendingEviction::new(cache, targets.tags);
        if !targets.strict.is_empty() {
            let mut hold = Hold::new(&eviction.cache);
            hold.add(&targets.strict)
                .settled()
                .await
                .map_err(|_| Unavailable::not_held())?;
            eviction.holds.push(hold);
        }
        // A hold outlives its writer too.
        if eviction.tags.len() > targets.strict.len() {
            let intent = Intent::place(&eviction.cache, &eviction.tags).await;
            eviction.intents.extend(intent);
        }
        Ok(Self::new(Some(OwnCall {
            mutation,
            commit,
            eviction,
        })))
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
                collector.with(|state| state.waited_elsewhere |= state.open_transactions == 0);
            }
            poll
        })
    }

    /// Changes the eviction of the `#[evicts]` call that this scope belongs to.
    pub fn with_own(&self, change: impl FnOnce(&mut PendingEviction)) {
        self.collector.with(|state| {
            if let Some(own) = &mut state.own {
                change(&mut own.eviction);
            }
        });
    }

    /// A failure to deliver is counted, logged and retried; the write's own result stands.
    pub async fn end(&self, ending: Ending) {
        let mut span = Span::none();
        self.collector.with(|state| {
            let own = state.own.as_ref();
            let tags = own.map(|own| &own.eviction.tags);
            span = spans::eviction(own.map(|own| own.mutation), tags);
        });
        for receipt in span.in_scope(|| self.settle(ending)) {
            let _ = receipt.settled().instrument(span.clone()).await;
        }
    }

    /// Closes the scope, decides what its end calls for, and starts doing that.
    fn settle(&self, ending: Ending) -> Vec<Receipt> {
        let Some(mut state) = self.collector.close() else {
            return Vec::new();
        };
        let mutation = state.own.as_ref().map(|own| own.mutation);
        let facts = Facts {
            ending,
            commit: state.own.as_ref().map_or(Commit::Unseen, |own| own.commit),
            activity: activity(&state),
            enclosure: enclosure(&self.outer),
            was_slow: clock::precise() - self.started >= POSSIBLE_TIMEOUT,
            on_ok: mutation.is_some_and(|mutation| mutation.on_ok),
            again_after: mutation.and_then(|mutation| mutation.again_after),
        };
        let plan = decide(facts);
        if let Some(OwnCall { mut eviction, .. }) = state.own.take() {
            if !plan.has_written {
                eviction.tags = TagSet::default();
            }
            if !plan.evicts_lost_kinds {
                eviction.lost_kinds = TagSet::default();
            }
            eviction.add_to(&mut state.inner);
        }
        if let Some(mutation) =
            mutation.filter(|_| matches!(plan.action, Action::Hold | Action::HoldAndTellRequest))
        {
            mutation.warn(Warning::WriteInTransaction);
        }

        let writer = mutation.map_or(Writer::SCOPE, Mutation::writer);
        let lacks_targets = ending != Ending::Ok && mutation.is_some_and(|m| m.targets_output);
        let mut receipts = Vec::new();
        for mut eviction in state.inner {
            eviction.again_after = eviction.again_after.max(plan.again_after);
            eviction.doubt = eviction.doubt.max(plan.doubt);
            for intent in &mut eviction.intents {
                intent.is_settled = eviction.doubt == Doubt::None;
            }
            if lacks_targets {
                eviction.watchers.clear();
            }
            carry_out(plan, eviction, writer, &self.outer, &mut receipts);
        }
        receipts
    }
}

impl Drop for WriteScope {
    fn drop(&mut self) {
        self.settle(Ending::Unknown);
    }
}

fn activity(state: &ScopeState) -> Activity {
    match state {
        _ if state.saw_savepoint => Activity::Savepoint,
        _ if state.waited_elsewhere || state.own.is_none() => Activity::Other,
        _ if state.saw_commit => Activity::OnlyTransactions,
        _ if state.saw_rollback => Activity::OnlyRollbacks,
        _ => Activity::Other,
    }
}

fn enclosure(context: &Context) -> Enclosure {
    match (&context.writes, &context.request) {
        (Some(outer), _) if outer.is_open() && outer.defers => Enclosure::Deferring,
        (Some(outer), _) if outer.is_open() => Enclosure::Mutation,
        (_, Some(request)) if request.is_open() && context.is_distant => Enclosure::DistantRequest,
        (_, Some(request)) if request.is_open() => Enclosure::Request,
        _ => Enclosure::None,
    }
}

fn carry_out(
    plan: Plan,
    mut eviction: PendingEviction,
    writer: Writer,
    context: &Context,
    receipts: &mut Vec<Receipt>,
) {
    let backstop = plan.has_backstop.then_some(writer);
    match plan.action {
        Action::Hold => receipts.push(eviction.hold_for_transaction()),
        Action::HoldAndTellRequest => {
            let again = PendingEviction::new(eviction.cache.clone(), eviction.all_tags());
            (context.request.as_ref()).and_then(|request| request.adopt(again, writer));
            receipts.push(eviction.hold_for_transaction());
        }
        Action::Defer | Action::EvictAndDefer => {
            if plan.action == Action::EvictAndDefer {
                receipts.push(eviction.evict(backstop));
                // The outer scope may last much longer than these delays.
                eviction.schedule_repeats();
            }
            let outer = context
                .writes
                .as_ref()
                .expect("the plan names an enclosure");
            // Another thread has ended the enclosing scope, so no scope will see the commit.
            if let Some(refused) = outer.adopt(eviction) {
                receipts.push(refused.hold_for_transaction());
            }
        }
        Action::EvictAndTellRequest => {
            receipts.push(eviction.evict_and_repeat(backstop));
            let request = context.request.as_ref().expect("the plan names a request");
            if let Some(refused) = request.adopt(eviction, writer) {
                receipts.push(refused.hold_for_transaction());
            }
        }
        Action::Evict => {
            receipts.push(eviction.evict_and_repeat(backstop));
            eviction.release_holds(receipts);
        }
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
    let scope = WriteScope::new(None);
    let output = scope.enclose(transaction).await;
    scope.end(Ending::Unobserved).await;
    output
}

/// Evicts now, and again when the enclosing scope ends, if there is one.
pub(super) async fn by_hand(cache: Cache, targets: Targets, commit: Commit) -> Result<(), Error> {
    let span = spans::eviction(None, Some(&targets.tags));
    let context = Context::current();
    let mut plan = decide(Facts::by_hand(commit, enclosure(&context)));
    // The caller is owed the outcome of an eviction, so this one is never just deferred.
    if plan.action == Action::Defer {
        (plan.action, plan.has_backstop) = (Action::EvictAndDefer, false);
    }
    let (eviction, mut receipts) = (
        PendingEviction::new(cache.clone(), targets.tags),
        Vec::new(),
    );
    carry_out(plan, eviction, Writer::BY_HAND, &context, &mut receipts);
    for receipt in receipts {
        receipt.settled().instrument(span.clone()).await?;
    }
    cache.0.races.pause().await;
    Ok(())
}
