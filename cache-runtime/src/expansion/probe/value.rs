//! How a value can be kept, and what to tell the user if it cannot.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Last, Probe};
use crate::codec::Codec;
use crate::load::{Copier, Form, Shape};
use crate::value::Wire;

macro_rules! needs_serde {
    ($name:ident: $bounds:tt) => {
        advice!($name: $bounds,
            message = "`{Self}` is not serializable: expected a value that implements `Serialize` and `Deserialize`",
            label = "this is cached, so it must be encoded and decoded",
            note = "add `#[derive(Serialize, Deserialize, PartialEq)]` to the type, which must own its data",
            note = "or add `local` to keep it in this process only, which needs `Clone` and a `weight`"
        );
    };
}

needs_serde!(Serializable: [Serialize + DeserializeOwned]);
needs_serde!(Storable: [Serialize + DeserializeOwned + PartialEq]);

advice!(Comparable: [PartialEq],
    message = "`{Self}` cannot be compared: expected a value that implements `PartialEq`, or the option `trust_serde`",
    label = "a value is shared only if it decodes to an equal one",
    note = "add `#[derive(PartialEq)]` to the type, or `trust_serde` to the attribute if serde loses nothing of it"
);

advice!(Local: [Clone + Send + Sync + 'static],
    message = "`{Self}` cannot be a `local` value: expected one that is `Clone`, `Send` and `Sync`",
    label = "each hit is a clone",
    note = "add `#[derive(Clone)]` to the type, or return it in an `Arc`"
);

advice!(Measurable: [Serialize],
    message = "`{Self}` has no known size: expected `weight = |value| bytes`, or a value that implements `Serialize`",
    label = "memory is bounded in bytes, so a `local` value must be weighed"
);

advice!(MeasurableLocal: [Serialize + Clone + Send + Sync + 'static],
    message = "`{Self}` cannot be a `local` value: expected one that is `Clone`, `Send` and `Sync`",
    label = "each hit is a clone",
    note = "add `#[derive(Clone)]` to the type, or return it in an `Arc`"
);

impl<T> Probe<T> {
    #[inline]
    pub fn value(_: impl Shape<Value = T>) -> Self {
        Self::new()
    }

    #[inline]
    pub fn error(_: impl Shape<Error = T>) -> Self {
        Self::new()
    }
}

impl<T: Clone + Send + Sync + 'static> Probe<T> {
    #[inline]
    pub fn copier(&self) -> Option<Copier<T>> {
        Some(Copier::new())
    }

    #[inline]
    pub fn local(&self) -> Form<T>
    where
        T: Measurable,
    {
        Form::local(Copier::new())
    }
}

impl<T: Serialize + DeserializeOwned> Probe<T> {
    #[inline]
    pub fn checked<C: Codec>(&self, copier: Option<Copier<T>>) -> Form<T>
    where
        T: Comparable,
    {
        Form::shared(Wire::checked::<C>(), copier)
    }
}

/// `checked` and `local` are here too so that a type which lacks several traits gets one error,
/// about the first that it needs.
impl<T> Last<T> {
    #[inline]
    pub fn copier(&self) -> Option<Copier<T>> {
        None
    }

    pub fn checked<C: Codec>(&self, copier: Option<Copier<T>>) -> Form<T>
    where
        T: Storable,
    {
        Form::shared(Wire::checked::<C>(), copier)
    }

    #[inline]
    pub fn trusted<C: Codec>(&self, copier: Option<Copier<T>>) -> Form<T>
    where
        T: Serializable,
    {
        Form::shared(Wire::trusted::<C>(), copier)
    }

    pub fn local(&self) -> Form<T>
    where
        T: MeasurableLocal,
    {
        Form::local(Copier::new())
    }

    #[inline]
    pub fn local_weighed(&self, weight: fn(&T) -> usize) -> Form<T>
    where
        T: Local,
    {
        Form::local_weighed(Copier::new(), weight)
    }
}
