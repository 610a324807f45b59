//! Batches, as the flush function and an operator see them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::record;

/// Writes for a flush function. It may get a batch again, in any process, with the same fields.
///
/// ```
/// use cache_runtime::write_behind::Batch;
///
/// async fn save(batch: Batch<u64, i64>) -> std::io::Result<()> {
///     for (page, views) in &batch.writes {
///         println!("batch {} adds {views} to page {page}", batch.id);
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch<K, V> {
    /// 32 hexadecimal digits that no other batch has. Store it with the writes, and skip a batch
    /// whose id is stored: then no write is applied twice.
    pub id: String,
    /// Greater for later writes. It is below 2⁵³, and has gaps. Where the last write should win,
    /// store it in the row, and leave a row alone that has a greater one.
    pub sequence: u64,
    /// One merged value for each key, in the order of the keys.
    pub writes: Vec<(K, V)>,
}

/// A batch that waits for an operator. See [`Queue::set_aside`](super::Queue::set_aside).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetAside {
    /// Its [id](Batch::id).
    pub id: String,
    /// How many pushes it holds.
    pub writes: u64,
    /// The time since the first of them.
    pub age: Duration,
    /// Whether it has writes that did not decode. Otherwise its flush kept failing.
    pub is_undecodable: bool,
}

/// The merged writes, or `None` if a record does not decode.
pub(super) fn merged<K, V>(records: &[u8], merge: &impl Fn(&mut V, V)) -> Option<Vec<(K, V)>>
where
    K: DeserializeOwned + Ord,
    V: DeserializeOwned,
{
    let mut writes = BTreeMap::new();
    for record in record::split(records) {
        let (key, value) = record::decode::<(K, V)>(record)?;
        match writes.entry(key) {
            Entry::Vacant(place) => drop(place.insert(value)),
            Entry::Occupied(earlier) => merge(earlier.into_mut(), value),
        }
    }
    Some(writes.into_iter().collect())
}
