//! The filters of a cache without Redis. They keep the same state as `filter.lua` does.

use std::collections::HashMap;
use std::future::ready;

use futures_util::future::BoxFuture;
use parking_lot::RwLock;

use super::{Bits, Filters, Hashed, Size};
use crate::Error;

#[derive(Default)]
pub(super) struct MemoryFilters(RwLock<HashMap<&'static str, Filter>>);

/// Each with its generation.
#[derive(Default)]
struct Filter {
    current: Option<(u64, Bits)>,
    next: Option<(u64, Bits)>,
}

impl Filters for MemoryFilters {
    fn test(&self, name: &'static str, id: Hashed) -> BoxFuture<'_, Option<bool>> {
        let filters = self.0.read();
        let current = filters.get(name).and_then(|filter| filter.current.as_ref());
        Box::pin(ready(current.map(|(_, bits)| bits.may_contain(id))))
    }

    fn add<'a>(
        &'a self,
        name: &'static str,
        ids: &'a [Hashed],
    ) -> BoxFuture<'a, Result<(), Error>> {
        if let Some(Filter { current, next }) = self.0.write().get_mut(name) {
            for (_, bits) in current.iter_mut().chain(next) {
                ids.iter().for_each(|&id| bits.add(id));
            }
        }
        Box::pin(ready(Ok(())))
    }

    fn begin(&self, name: &'static str, size: Size) -> BoxFuture<'_, Result<u64, Error>> {
        let mut filters = self.0.write();
        let next = &mut filters.entry(name).or_default().next;
        next.take_if(|(_, bits)| bits.size != size);
        let (generation, _) = next.get_or_insert_with(|| (crate::random::id(), Bits::new(size)));
        Box::pin(ready(Ok(*generation)))
    }

    fn finish(
        &self,
        name: &'static str,
        generation: u64,
        scanned: Bits,
    ) -> BoxFuture<'_, Result<bool, Error>> {
        let mut filters = self.0.write();
        let Filter { current, next } = filters.entry(name).or_default();
        if let Some((_, mut bits)) = next.take_if(|next| next.0 == generation) {
            bits.merge(&scanned);
            *current = Some((generation, bits));
        }
        let is_current = current.as_ref().is_some_and(|now| now.0 == generation);
        Box::pin(ready(Ok(is_current)))
    }
}
