//! How values of one type are kept: as clones, as bytes, or both.

use std::any::{Any, type_name};
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;

use super::entry::{Entry, Header};
use crate::value::{Measure, Top, Wire, digest, measure};

/// The payload of an entry that holds a value's bytes instead of the value.
pub(crate) struct Encoded(pub Bytes);

/// Proof that a type can be kept in memory as it is.
pub struct Copier<T> {
    open: fn(&dyn Any) -> Option<T>,
    seal: fn(&T, Header) -> Arc<Entry>,
}

impl<T: Clone + Send + Sync + 'static> Copier<T> {
    #[allow(clippy::new_without_default)]
    #[inline]
    pub const fn new() -> Self {
        Self {
            open: |payload| payload.downcast_ref().cloned(),
            seal: |value, header| Entry::new(header, value.clone()),
        }
    }
}

/// What the type of a value allows. Generated code finds that out; the fill path uses it.
pub struct Form<T> {
    copier: Option<Copier<T>>,
    pub(crate) wire: Option<Wire<T>>,
    size: Size<T>,
    /// For a value that has no wire to compare it with.
    digest: Option<fn(&T) -> Option<u64>>,
}

enum Size<T> {
    Measured(fn(&T) -> Measure),
    Given(fn(&T) -> usize),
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

copy!(Copier, Form, Size);

impl<T> Form<T> {
    /// A value that is shared through Redis.
    #[inline]
    pub const fn shared(wire: Wire<T>, copier: Option<Copier<T>>) -> Self
    where
        T: Serialize,
    {
        Self {
            copier,
            wire: Some(wire),
            digest: None,
            size: Size::Measured(measure::<T>),
        }
    }

    /// A `local` value whose size is estimated through serde.
    #[inline]
    pub const fn local(copier: Copier<T>) -> Self
    where
        T: Serialize,
    {
        Self {
            copier: Some(copier),
            wire: None,
            digest: Some(digest::<T>),
            size: Size::Measured(measure::<T>),
        }
    }

    /// A `local` value with a `weight`.
    #[inline]
    pub const fn local_weighed(copier: Copier<T>, weight: fn(&T) -> usize) -> Self {
        Self {
            copier: Some(copier),
            wire: None,
            digest: None,
            size: Size::Given(weight),
        }
    }

    #[inline]
    pub const fn weight(mut self, weight: fn(&T) -> usize) -> Self {
        self.size = Size::Given(weight);
        self
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn open(&self, payload: &dyn Any) -> Option<T> {
        if let Some(copier) = self.copier
            && let Some(copy) = (copier.open)(payload)
        {
            return Some(copy);
        }
        self.wire?.decode(&payload.downcast_ref::<Encoded>()?.0)
    }

    pub(crate) fn can_compare(&self) -> bool {
        self.wire.is_some() || self.digest.is_some()
    }

    /// `None` if there is no telling.
    pub(crate) fn are_equal(&self, one: &T, other: &T) -> Option<bool> {
        match self.wire {
            Some(wire) => wire.are_equal(one, other),
            None => Some(self.digest?(one)? == self.digest?(other)?),
        }
    }

    /// False if a `weight` stands in for the walk over the value.
    pub(crate) fn is_measured(&self) -> bool {
        matches!(self.size, Size::Measured(_))
    }

    pub(crate) fn can_copy(&self) -> bool {
        self.copier.is_some()
    }

    /// An entry with a clone of `value`, which holds `heap` bytes.
    pub(crate) fn seal(&self, value: &T, heap: usize, header: Header) -> Option<Arc<Entry>> {
        Some((self.copier?.seal)(value, header.holding(heap)))
    }

    pub(crate) fn measure(&self, value: &T) -> Measure {
        match (self.size, self.wire) {
            (Size::Measured(measure), _) => measure(value),
            (Size::Given(weight), wire) => {
                // A type parameter may stand for a `Result`. Without serde there is no telling its
                // `Ok` from its `Err`, so neither is kept.
                let top = match wire {
                    _ if !type_name::<T>().starts_with("core::") => Top::Value,
                    Some(wire) => wire.measure(value).top,
                    None if type_name::<T>().starts_with("core::result::") => Top::Err,
                    None => Top::Value,
                };
                Measure {
                    heap: weight(value),
                    top,
                }
            }
        }
    }
}
