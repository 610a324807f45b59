//! How a value can be kept, and what to tell the user if it cannot.
//!
//! Generated code asks for each ability by itself, and builds a [`ValueRepr`] from the answers.

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Last, Probe};
use crate::codec::Codec;
use crate::entry::{Copier, ValueRepr};
use crate::load::OutputShape;
use crate::value::{Printer, Surveyor, Wire};

advice!(Cacheable: [Serialize + DeserializeOwned + PartialEq],
    message = "`{Self}` cannot be cached: expected a value that is `Clone`, `Send` and `Sync`",
    label = "each hit is a copy of this",
    note = "add `#[derive(Clone)]` to the type, or return it in an `Arc`",
    note = "with `Serialize`, `Deserialize` and `PartialEq` a value is shared between processes, and needs no `Clone`",
    note = "a handler can return `impl IntoResponse`, and a `tonic::Response` needs the feature `tonic`"
);

advice!(Shareable: [Serialize + DeserializeOwned + PartialEq],
    message = "`{Self}` cannot be shared: expected a value that implements `Serialize`, `Deserialize` and `PartialEq`",
    label = "a value is shared only if it decodes to an equal one",
    note = "add `#[derive(Serialize, Deserialize, PartialEq)]` to the type, which must own its data"
);

advice!(Serializable: [Serialize + DeserializeOwned],
    message = "`{Self}` is not serializable: expected a value that implements `Serialize` and `Deserialize`",
    label = "`trust_serde` encodes and decodes this",
    note = "add `#[derive(Serialize, Deserialize)]` to the type, which must own its data"
);

advice!(Local: [Clone + Send + Sync + 'static],
    message = "`{Self}` cannot be a `local` value: expected one that is `Clone`, `Send` and `Sync`",
    label = "each hit is a clone",
    note = "add `#[derive(Clone)]` to the type, or return it in an `Arc`"
);

impl<T> Probe<T> {
    #[inline]
    pub fn value(_: impl OutputShape<Value = T>) -> Self {
        Self::new()
    }

    #[inline]
    pub fn error(_: impl OutputShape<Error = T>) -> Self {
        Self::new()
    }
}

impl<T: Clone + Send + Sync + 'static> Probe<T> {
    #[inline]
    pub fn copier(&self) -> Option<Copier<T>> {
        Some(Copier::new())
    }

    #[inline]
    pub fn any_form(&self, wire: Option<Wire<T>>) -> ValueRepr<T> {
        ValueRepr::new(Some(Copier::new()), wire)
    }
}

impl<T: Serialize + DeserializeOwned + PartialEq> Probe<T> {
    #[inline]
    pub fn wire<C: Codec>(&self) -> Option<Wire<T>> {
        Some(Wire::checked::<C>())
    }
}

impl<T: Serialize> Probe<T> {
    #[inline]
    pub fn surveyor(&self) -> Option<Surveyor<T>> {
        Some(Surveyor::new())
    }
}

impl<T: Debug> Probe<T> {
    #[inline]
    pub fn printer(&self) -> Option<Printer<T>> {
        Some(T::fmt)
    }
}

impl<T> Last<T> {
    #[inline]
    pub fn copier(&self) -> Option<Copier<T>> {
        None
    }

    #[inline]
    pub fn wire<C: Codec>(&self) -> Option<Wire<T>> {
        None
    }

    #[inline]
    pub fn surveyor(&self) -> Option<Surveyor<T>> {
        None
    }

    #[inline]
    pub fn printer(&self) -> Option<Printer<T>> {
        None
    }

    /// A value that cannot be cloned is kept as bytes.
    #[inline]
    pub fn any_form(&self, wire: Option<Wire<T>>) -> ValueRepr<T>
    where
        T: Cacheable,
    {
        ValueRepr::new(None, wire)
    }

    #[inline]
    pub fn checked_form<C: Codec>(&self, copier: Option<Copier<T>>) -> ValueRepr<T>
    where
        T: Shareable,
    {
        ValueRepr::new(copier, Some(Wire::checked::<C>()))
    }

    #[inline]
    pub fn trusted_form<C: Codec>(&self, copier: Option<Copier<T>>) -> ValueRepr<T>
    where
        T: Serializable,
    {
        ValueRepr::new(copier, Some(Wire::trusted::<C>()))
    }

    #[inline]
    pub fn local_form(&self) -> ValueRepr<T>
    where
        T: Local,
    {
        ValueRepr::local(Copier::new())
    }
}
