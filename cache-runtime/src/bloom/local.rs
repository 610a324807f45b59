//! The filters of a cache without Redis. They keep the same state as `bloom.lua` does.

use std::collections::HashMap;

use parking_lot::RwLock;

use super::bits::{Bits, Hashed, Size};

#[derive(Default)]
pub(crate) struct Filters(RwLock<HashMap<&'static str, Filter>>);

/// Each with its generation.
#[derive(Default)]
struct Filter {
    current: Option<(u64, Bits)>,
    next: Option<(u64, Bits)>,
}

impl Filters {
    /// `None` if the filter has not been built.
    pub(super) fn test(&self, name: &str, id: Hashed) -> Option<bool> {
        let filters = self.0.read();
        Some(filters.get(name)?.current.as_ref()?.1.may_contain(id))
    }

    pub(super) fn add(&self, name: &str, ids: &[Hashed]) {
        if let Some(Filter { current, next }) = self.0.write().get_mut(name) {
            for (_, bits) in current.iter_mut().chain(next) {
                ids.iter().for_each(|&id| bits.add(id));
            }
        }
    }

    pub(super) fn begin(&self, name: &'static str, size: Size) -> u64 {
        let mut filters = self.0.write();
        let next = &mut filters.entry(name).or_default().next;
        next.take_if(|(_, bits)| bits.size != size);
        next.get_or_insert_with(|| (crate::random::id(), Bits::new(size)))
            .0
    }

    pub(super) fn finish(&self, name: &'static str, generation: u64, scanned: &Bits) -> bool {
        let mut filters = self.0.write();
        let Filter { current, next } = filters.entry(name).or_default();
        if let Some((_, mut bits)) = next.take_if(|next| next.0 == generation) {
            bits.merge(scanned);
            *current = Some((generation, bits));
        }
        current.as_ref().is_some_and(|now| now.0 == generation)
    }
}
