//! The values that handlers return: wrappers whose inside is cached, and tuples with a response's head.

use std::any::type_name;
use std::fmt::Debug;
use std::ops::Deref;

use super::{Last, Probe, Second};
use crate::load::{Inside, OutputShape, Part, Wrapping};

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

/// A tuple, whose members before the last may be the status and headers of an HTTP response.
pub trait Headed {
    fn may_store(&self) -> bool;
}

/// The shape `S` of such a tuple.
#[derive(Clone, Copy)]
pub struct Guarded<S>(S);

impl<S: OutputShape<Value: Headed>> OutputShape for Guarded<S> {
    type Output = S::Output;
    type Value = S::Value;
    type Error = S::Error;

    #[inline]
    fn split(output: &S::Output) -> Part<&S::Value, &S::Error> {
        S::split(output)
    }

    #[inline]
    fn join(part: Part<S::Value, S::Error>) -> Option<S::Output> {
        S::join(part)
    }

    fn may_store(output: &S::Output) -> bool {
        !matches!(S::split(output), Part::Value(tuple) if !tuple.may_store())
    }
}

/// Whether such a member is an error status or sets a cookie. It is judged by its name and its `Debug`
/// text, so that this holds for every version of `http`, with no Cargo feature to forget.
fn forbids_storing<P: Debug>(part: &P) -> bool {
    let name = type_name::<P>();
    if name.ends_with("::StatusCode") {
        return format!("{part:?}")
            .parse()
            .is_ok_and(|code: u16| code >= 400);
    }
    let may_be_headers = name.starts_with("[(") || name.contains("http::") || name.contains("axum");
    may_be_headers && format!("{part:?}").to_ascii_lowercase().contains("cookie")
}

macro_rules! tuples {
    ($($($part:ident $index:tt)*),*) => {$(
        impl<$($part: Debug,)* Body> Headed for ($($part,)* Body) {
            fn may_store(&self) -> bool {
                $(!forbids_storing(&self.$index))&&*
            }
        }
    )*};
}

tuples!(A 0, A 0 B 1, A 0 B 1 C 2, A 0 B 1 C 2 D 3);

impl<T: Headed> Second<T> {
    #[inline]
    pub fn response_shape<S>(&self, shape: S) -> Guarded<S> {
        Guarded(shape)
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
