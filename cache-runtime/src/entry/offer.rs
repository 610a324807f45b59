//! A value on its way into an entry, as the fill path sees it. That path is compiled once for all types.

use super::{Draft, Encoder, Entry, ValueRepr};
use crate::value::{Measure, Unstorable};

/// A value that a body has returned, with what its type allows.
pub(crate) struct Offer<'a> {
    pub forms: &'a mut dyn Forms,
    pub measure: Measure,
    pub can_copy: bool,
    pub has_wire: bool,
    /// The function has said that the value is to stay in its process.
    pub is_local: bool,
    /// False if a `weight` stands in for the walk over the value.
    pub is_measured: bool,
}

/// The forms that a value can take. Each is `None` if its type does not allow it.
pub(crate) trait Forms {
    /// Whether the value's decoded copy, which has no spare capacity to speak of, can stand in for it.
    fn can_trim(&self) -> bool;

    /// The checked bytes. With `trims`, their decoded copy takes the value's place.
    fn encode(
        &mut self,
        limit: usize,
        heap: Option<usize>,
        trims: bool,
    ) -> Option<Result<Vec<u8>, Unstorable>>;

    /// An entry with a clone of the value, which holds `heap` bytes if that is known.
    fn seal(&self, heap: Option<usize>, draft: Draft) -> Option<Entry>;

    /// For an entry that `seal` has made of a value which holds `heap` bytes.
    fn encoder(&self, entry: Entry, limit: usize, heap: usize) -> Option<Encoder>;
}

pub(crate) struct Typed<'a, T> {
    repr: &'a ValueRepr<T>,
    value: &'a T,
    trimmed: Option<T>,
}

impl<'a, T> Typed<'a, T> {
    pub fn new(repr: &'a ValueRepr<T>, value: &'a T) -> Self {
        Self {
            repr,
            value,
            trimmed: None,
        }
    }

    pub fn offer(&mut self, measure: Measure) -> Offer<'_> {
        let repr = self.repr;
        Offer {
            forms: self,
            measure,
            can_copy: repr.can_copy(),
            has_wire: repr.wire.is_some(),
            is_local: repr.is_local,
            is_measured: repr.is_measured(),
        }
    }
}

impl<T> Forms for Typed<'_, T> {
    fn can_trim(&self) -> bool {
        matches!(self.repr.wire, Some(wire) if wire.copies_faithfully())
    }

    fn encode(
        &mut self,
        limit: usize,
        heap: Option<usize>,
        trims: bool,
    ) -> Option<Result<Vec<u8>, Unstorable>> {
        let wire = self.repr.wire?.always_printing(trims);
        Some(match wire.encode_measured(self.value, limit, heap) {
            Ok((bytes, copy)) => {
                self.trimmed = trims.then_some(copy);
                Ok(bytes)
            }
            Err(reason) => Err(reason),
        })
    }

    fn seal(&self, heap: Option<usize>, draft: Draft) -> Option<Entry> {
        let value = self.trimmed.as_ref().unwrap_or(self.value);
        self.repr.seal(value, heap, draft)
    }

    fn encoder(&self, entry: Entry, limit: usize, heap: usize) -> Option<Encoder> {
        self.repr.encoder(entry, limit, heap)
    }
}
