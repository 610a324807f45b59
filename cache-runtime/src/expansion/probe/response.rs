//! The wrappers that handlers return, whose inside is cached.

use std::ops::Deref;

use super::{Last, Probe};
use crate::load::{Inside, Wrapping};

/// A `Json<T>` of axum or Rocket.
pub struct Json;

impl<W: Deref<Target: Sized> + From<W::Target>> Wrapping<W> for Json {
    type Inner = W::Target;

    #[inline]
    fn inner(json: &W) -> &W::Target {
        json
    }

    #[inline]
    fn wrap(inner: W::Target) -> W {
        inner.into()
    }
}

impl<W> Probe<W>
where
    Json: Wrapping<W>,
{
    /// Asked only of a value that is written `Json<..>`, since `Arc` has the same traits.
    #[inline]
    pub fn json_shape<S>(&self, _: S) -> Inside<S, Json> {
        Inside::new()
    }
}

#[cfg(feature = "tonic")]
pub struct Tonic;

#[cfg(feature = "tonic")]
impl<T> Wrapping<tonic::Response<T>> for Tonic {
    type Inner = T;

    #[inline]
    fn inner(response: &tonic::Response<T>) -> &T {
        response.get_ref()
    }

    #[inline]
    fn wrap(message: T) -> tonic::Response<T> {
        tonic::Response::new(message)
    }

    /// A hit would lack the metadata and the extensions.
    fn may_store(response: &tonic::Response<T>) -> bool {
        response.metadata().is_empty() && response.extensions().is_empty()
    }
}

#[cfg(feature = "tonic")]
impl<T> Probe<tonic::Response<T>> {
    #[inline]
    pub fn response_shape<S>(&self, _: S) -> Inside<S, Tonic> {
        Inside::new()
    }
}

impl<T> Last<T> {
    #[inline]
    pub fn json_shape<S>(&self, shape: S) -> S {
        shape
    }

    #[inline]
    pub fn response_shape<S>(&self, shape: S) -> S {
        shape
    }
}
