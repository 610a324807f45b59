//! `replicas = N`: copies of one entry, in slots spread evenly over a cluster.
//!
//! A copy is a whole record, judged by the same rule as the first, so an eviction ends them all.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::transport::{SLOTS, slot};
use super::{Address, Lock, Record, Remote};

impl Address {
    /// Copy `index` of `count`, where 0 is the entry itself. The slots are cut into `count` ranges, as
    /// a new cluster's nodes divide them, and each copy is in another.
    fn replica(&self, index: usize, count: usize) -> Self {
        let range = |hash: u64| {
            let tag = format!("{hash:016x}");
            usize::from(slot(tag.as_bytes())) * count / usize::from(SLOTS)
        };
        let wanted = (range(self.hash) + index) % count;
        let (mut hash, mut tries) = (self.hash, 0);
        while range(hash) != wanted {
            tries += 1;
            hash = xxh3_64_with_seed(&self.hash.to_le_bytes(), tries);
        }
        let (name, _) = self.key.rsplit_once('{').unwrap_or_default();
        Self {
            key: format!("{name}{{{hash:016x}}}").into(),
            hash,
            digest: self.digest,
        }
    }
}

impl Remote {
    /// Reads any of `count` copies, and the entry itself if Redis has dropped that one.
    pub async fn get_any(&self, address: &Address, count: usize) -> Option<Option<Bytes>> {
        if let index @ 1.. = fastrand::usize(..count)
            && let Some(bytes) = self.get(&address.replica(index, count)).await?
        {
            return Some(Some(bytes));
        }
        self.get(address).await
    }

    /// Stores the entry and its other copies.
    pub async fn store_all(
        &self,
        address: &Address,
        count: usize,
        record: &Record,
        life: Duration,
        lock: Option<Lock>,
    ) -> Option<()> {
        if count == 1 {
            return self.store(address, record, life, lock).await;
        }
        let copies: Vec<_> = (1..count).map(|i| address.replica(i, count)).collect();
        let mut stores = Vec::with_capacity(count);
        for copy in &copies {
            stores.push(self.store(copy, record, life, None));
        }
        stores.push(self.store(address, record, life, lock));
        join_all(stores).await.pop()?
    }
}
