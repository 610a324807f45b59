//! Write scopes: an `#[evicts]` body or `deferred`, and the evictions owed when it ends.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::change::{Change, Receipt};
use super::hold::Hold;
use super::later::Later;
use super::mutation::Mutation;
use crate::cluster::TagSet;
use crate::context::Context;
use crate::observe::Warning;
use crate::{Cache, Error, Targets, Unavailable};

/// How long a commit that was on its way may take to land.
const AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
    /// A panic, a dropped future, or an output that cannot be looked into.
    Unknown,
}

/// What is to be evicted from one cache.
struct Debt {
    cache: Cache,
    tags: TagSet,
    holds: Vec<Hold>,
    again_after: Option<Duration>,
}

/// Where the calls inside a scope leave their debts.
pub(crate) struct Collector {
    /// Whether they leave all evicting to the scope.
    defers: bool,
    /// `None` once the scope has ended.
    debts: Mutex<Option<Vec<Debt>>>,
}

impl Collector {
    /// Gives the debt back if the scope has ended.
    fn take_on(&self, debt: Debt) -> Option<Debt> {
        let mut debts = self.debts.lock();
        let Some(debts) = debts.as_mut() else {
            return Some(debt);
        };
        merge(debts, debt);
        None
    }
}

fn merge(debts: &mut Vec<Debt>, debt: Debt) {
    match debts.iter_mut().find(|other| other.cache.is(&debt.cache)) {
        Some(other) => {
            other.tags.extend(&debt.tags);
            other.holds.extend(debt.holds);
            other.again_after = other.again_after.max(debt.again_after);
        }
        None => debts.push(debt),
    }
}

/// If it is dropped before `end`, it ends as `Unknown`.
pub(crate) struct Scope {
    outer: Context,
    collector: Arc<Collector>,
    /// Absent for `deferred`.
    own: Option<Own>,
}

struct Own {
    mutation: &'static Mutation,
    cache: Cache,
    targets: Targets,
    hold: Option<Hold>,
}

impl Scope {
    fn new(own: Option<Own>) -> Self {
        let outer = Context::current();
        let defers = own.is_none() || outer.writes.as_ref().is_some_and(|outer| outer.defers);
        Self {
            outer,
            collector: Arc::new(Collector {
                defers,
                debts: Mutex::new(Some(Vec::new())),
            }),
            own,
        }
    }

    /// Holds the strict clusters among `targets` first.
    pub async fn of_mutation(
        mutation: &'static Mutation,
        cache: Cache,
        targets: Targets,
    ) -> Result<Self, Unavailable> {
        let mut hold = None;
        if !targets.strict.is_empty() {
            let placed = hold.insert(Hold::new(&cache)).add(&targets.strict);
            placed
                .settled()
                .await
                .map_err(|_| Unavailable::not_held())?;
        }
        Ok(Self::new(Some(Own {
            mutation,
            cache,
            targets,
            hold,
        })))
    }

    pub fn enclose<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        Context {
            writes: Some(self.collector.clone()),
            ..self.outer.clone()
        }
        .enter(body)
    }

    pub fn add(&mut self, targets: &Targets) {
        if let Some(own) = &mut self.own {
            own.targets.add(targets);
        }
    }

    /// A failure to deliver is counted, logged and retried; the write's own result stands.
    pub async fn end(mut self, ending: Ending) {
        for receipt in self.settle(ending) {
            let _ = receipt.settled().await;
        }
    }

    fn settle(&mut self, ending: Ending) -> Vec<Receipt> {
        let Some(mut debts) = self.collector.debts.lock().take() else {
            return Vec::new();
        };
        let mutation = self.own.as_ref().map(|own| own.mutation);
        let changed_nothing = ending == Ending::Failed && mutation.is_some_and(|m| m.on_ok);
        if let Some(Own {
            cache,
            targets,
            hold,
            ..
        }) = self.own.take()
        {
            let tags = if changed_nothing {
                TagSet::default()
            } else {
                targets.tags
            };
            merge(
                &mut debts,
                Debt {
                    cache,
                    tags,
                    holds: hold.into_iter().collect(),
                    again_after: None,
                },
            );
        }
        let again_after = match (mutation.and_then(|m| m.again_after), ending) {
            _ if changed_nothing => None,
            (None, Ending::Failed | Ending::Unknown) => Some(AGAIN_AFTER),
            (given, _) => given,
        };
        let mut receipts = Vec::new();
        for mut debt in debts {
            debt.again_after = debt.again_after.max(again_after);
            if let Some(outer) = &self.outer.writes {
                let now = (mutation.is_none() || !outer.defers)
                    .then(|| (debt.cache.clone(), debt.tags.clone()));
                match outer.take_on(debt) {
                    Some(refused) => debt = refused,
                    None => {
                        receipts
                            .extend(now.map(|(cache, tags)| cache.0.submit(Change::Evict(&tags))));
                        continue;
                    }
                }
            }
            match mutation.filter(|mutation| mutation.in_transaction) {
                Some(mutation) => {
                    mutation.warn(Warning::WriteInTransaction);
                    receipts.push(Later::hold_for_transaction(
                        &debt.cache,
                        debt.tags,
                        debt.holds,
                    ));
                }
                None => debt.pay(&mut receipts),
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

impl Debt {
    fn pay(self, receipts: &mut Vec<Receipt>) {
        receipts.push(self.cache.0.submit(Change::Evict(&self.tags)));
        match self.again_after {
            // Strict clusters stay held for as long as a commit may still land.
            Some(delay) => Later::schedule(&self.cache, delay, &self.tags, self.holds),
            None => receipts.extend(self.holds.into_iter().map(Hold::release)),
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
    let scope = Scope::new(None);
    let output = scope.enclose(transaction).await;
    scope.end(Ending::Unknown).await;
    output
}

/// Evicts now, and again when the enclosing scope ends, if there is one.
pub(crate) async fn by_hand(cache: Cache, targets: Targets) -> Result<(), Error> {
    let receipt = cache.0.submit(Change::Evict(&targets.tags));
    if let Some(outer) = Context::current().writes {
        outer.take_on(Debt {
            cache,
            tags: targets.tags,
            holds: Vec::new(),
            again_after: None,
        });
    }
    receipt.settled().await
}
