//! The user's `merge` and `flush`, with their types erased.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use super::encoding::decode_whole;
use super::store::Claim;
use super::{Batch, FlushError};

type Flush = BoxFuture<'static, Result<(), FlushError>>;
type CountMergeable = dyn Fn(&[Vec<u8>]) -> usize + Send + Sync;
type Begin = dyn Fn(&Claim) -> Option<Flush> + Send + Sync;

pub(super) struct Handler {
    /// Whether this build reads a write whole.
    pub can_read: fn(&[u8]) -> bool,
    /// How many of the writes, from the first on, this build reads whole and merges without a panic.
    pub count_mergeable: Box<CountMergeable>,
    /// Calls `flush`, unless the batch has a write that this build cannot read whole.
    pub begin: Box<Begin>,
}

impl Handler {
    pub fn new<K, V, F, E>(
        merge: impl Fn(&mut V, V) + Send + Sync + 'static,
        flush: impl Fn(Batch<K, V>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        K: Serialize + DeserializeOwned + Ord,
        V: Serialize + DeserializeOwned,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<FlushError>,
    {
        let merge = Arc::new(merge);
        let trial_merge = merge.clone();
        Self {
            can_read: |write| read::<K, V>(write).is_some(),
            count_mergeable: Box::new(move |writes| {
                let mut merged = BTreeMap::<K, V>::new();
                let is_merged = |write: &&Vec<u8>| {
                    let add = AssertUnwindSafe(|| add(&mut merged, write, &*trial_merge));
                    matches!(catch_unwind(add), Ok(Some(())))
                };
                writes.iter().take_while(is_merged).count()
            }),
            begin: Box::new(move |claim| {
                let mut merged = BTreeMap::new();
                for write in &claim.writes {
                    add(&mut merged, write, &*merge)?;
                }
                let flushed = flush(Batch {
                    id: claim.id.clone(),
                    sequence: claim.sequence,
                    writes: merged.into_iter().collect(),
                });
                Some(Box::pin(async move { flushed.await.map_err(Into::into) }))
            }),
        }
    }
}

fn read<K, V>(write: &[u8]) -> Option<(K, V)>
where
    (K, V): Serialize + DeserializeOwned,
{
    catch_unwind(|| decode_whole(write)).ok()?
}

/// Merges one write into the others. Returns `None` if this build cannot read it whole.
fn add<K: Ord, V>(
    merged: &mut BTreeMap<K, V>,
    write: &[u8],
    merge: &impl Fn(&mut V, V),
) -> Option<()>
where
    (K, V): Serialize + DeserializeOwned,
{
    let (key, value) = read(write)?;
    match merged.entry(key) {
        Entry::Vacant(place) => drop(place.insert(value)),
        Entry::Occupied(earlier) => merge(earlier.into_mut(), value),
    }
    Some(())
}
