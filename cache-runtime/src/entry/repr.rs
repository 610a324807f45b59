//! How values of one type are kept: as clones, as bytes, or both.

use std::any::type_name;

use bytes::Bytes;

use super::{Draft, Entry};
use crate::value::{Loss, Measure, Printer, Surveyor, Top, Unstorable, Wire};

/// The payload of an entry that holds a value's bytes instead of the value.
pub(crate) struct Encoded(pub Bytes);

/// Makes and checks the bytes of an entry's value, on whichever thread calls it.
pub(crate) type Encoder = Box<dyn FnOnce() -> Result<Vec<u8>, Unstorable> + Send + Sync>;

/// Proof that a type can be kept in memory as it is.
pub struct Copier<T> {
    open: fn(&Entry) -> Option<T>,
    seal: fn(&T, Draft) -> Entry,
    encoder: fn(Wire<T>, Entry, usize, usize) -> Encoder,
}

impl<T: Clone + Send + Sync + 'static> Copier<T> {
    #[allow(clippy::new_without_default)]
    #[inline]
    pub const fn new() -> Self {
        Self {
            open: |entry| entry.payload().cloned(),
            seal: |value, draft| Entry::new(draft, value.clone()),
            encoder: |wire, entry, limit, heap| {
                Box::new(move || {
                    let value = entry.payload().ok_or(Loss::Unwritable)?;
                    Ok(wire.encode_measured(value, limit, Some(heap))?.0)
                })
            },
        }
    }
}

/// What the type of a value allows. Generated code finds that out; the fill path uses it.
pub struct ValueRepr<T> {
    copier: Option<Copier<T>>,
    pub(crate) wire: Option<Wire<T>>,
    surveyor: Option<Surveyor<T>>,
    weight: Option<fn(&T) -> usize>,
    /// The function has said that the value is to stay in its process.
    pub(crate) is_local: bool,
}

macro_rules! copy {
    ($($type:ident),*) => {$(
        impl<T> Clone for $type<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $type<T> {}
    )*};
}

copy!(Copier, ValueRepr);

impl<T> ValueRepr<T> {
    /// A value that is cloned in memory if it has a copier, and shared if it has a wire.
    #[inline]
    pub const fn new(copier: Option<Copier<T>>, wire: Option<Wire<T>>) -> Self {
        let surveyor = match wire {
            Some(wire) => Some(wire.surveyor),
            None => None,
        };
        Self {
            copier,
            wire,
            surveyor,
            weight: None,
            is_local: false,
        }
    }

    #[inline]
    pub const fn local(copier: Copier<T>) -> Self {
        Self {
            is_local: true,
            ..Self::new(Some(copier), None)
        }
    }

    /// Lets a value that has no wire be weighed and compared through `Serialize`.
    #[inline]
    pub const fn surveyed_by(self, surveyor: Option<Surveyor<T>>) -> Self {
        Self { surveyor, ..self }
    }

    /// Keeps a value off the wire if its decoded copy prints differently.
    #[inline]
    pub const fn printed_by(mut self, printer: Option<Printer<T>>) -> Self {
        if let Some(wire) = self.wire {
            self.wire = Some(wire.printed_by(printer));
        }
        self
    }

    #[inline]
    pub const fn weight(mut self, weight: fn(&T) -> usize) -> Self {
        self.weight = Some(weight);
        self
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn open(&self, entry: &Entry) -> Option<T> {
        if let Some(copier) = self.copier
            && let Some(copy) = (copier.open)(entry)
        {
            return Some(copy);
        }
        self.wire?.decode(&entry.payload::<Encoded>()?.0)
    }

    pub(crate) fn can_compare(&self) -> bool {
        self.surveyor.is_some()
    }

    /// Compares two values, or returns `None` if their type offers no way to.
    pub(crate) fn are_equal(&self, one: &T, other: &T) -> Option<bool> {
        let by_equality = self.wire.and_then(|wire| wire.are_equal(one, other));
        by_equality.or_else(|| Some(self.digest(one)? == self.digest(other)?))
    }

    pub(crate) fn digest(&self, value: &T) -> Option<u64> {
        self.surveyor?.digest(value).ok()
    }

    /// False if a `weight` stands in for the walk over the value.
    pub(crate) fn is_measured(&self) -> bool {
        self.weight.is_none()
    }

    pub(crate) fn can_copy(&self) -> bool {
        self.copier.is_some()
    }

    /// An entry with a clone of `value`, which holds `heap` bytes if that is known.
    pub(crate) fn seal(&self, value: &T, heap: Option<usize>, draft: Draft) -> Option<Entry> {
        Some((self.copier?.seal)(value, draft.holding(heap)))
    }

    /// For an entry that `seal` has made of a value which holds `heap` bytes.
    pub(crate) fn encoder(&self, entry: Entry, limit: usize, heap: usize) -> Option<Encoder> {
        Some((self.copier?.encoder)(self.wire?, entry, limit, heap))
    }

    pub(crate) fn measure(&self, value: &T) -> Measure {
        // A type parameter may stand for an `Option` or a `Result`, which only the walk can look into.
        let needs_walk = self.is_measured() || type_name::<T>().starts_with("core::");
        let surveyor = self.surveyor.filter(|_| needs_walk);
        let walked = surveyor.and_then(|surveyor| surveyor.measure(value));
        let top = match walked {
            Some(walked) => walked.top,
            // The walk cannot tell this type's `Ok` from its `Err`, so neither is kept.
            None if type_name::<T>().starts_with("core::result::") => Top::Err,
            None => Top::Value,
        };
        let heap = match self.weight {
            Some(weight) => Some(weight(value)),
            None => walked.and_then(|walked| walked.heap),
        };
        let may_hold_spare = self.is_measured() && walked.is_some_and(|walk| walk.may_hold_spare);
        Measure {
            heap,
            top,
            may_hold_spare,
        }
    }
}
