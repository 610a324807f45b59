//! Tuples that may be HTTP responses, with a status and headers that are for one caller alone.
//!
//! A member is judged by its type's name and its `Debug` text. So this holds for every version of `http`,
//! with no Cargo feature to forget.

use std::any::type_name;
use std::fmt::Debug;

use super::{Second, Third};
use crate::load::{OutputShape, Part, looks_like_a_response};
use crate::value::crates_in;

/// A tuple whose members before the last are `Debug`. With `LAST`, that one is too.
pub trait Headed<const LAST: bool> {
    fn may_store(&self) -> bool;

    fn has_only_known_parts() -> bool;
}

/// The shape `S` of such a tuple.
#[derive(Clone, Copy)]
pub struct Guarded<S, const LAST: bool>(S);

impl<S: OutputShape<Value: Headed<LAST>>, const LAST: bool> OutputShape for Guarded<S, LAST> {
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

    fn is_unchecked_response() -> bool {
        looks_like_a_response(type_name::<S::Value>()) && !S::Value::has_only_known_parts()
    }
}

/// Whether a member is a status that answers only its own request, or sets a cookie.
fn forbids_storing<P: Debug>(part: &P) -> bool {
    let name = type_name::<P>();
    if name.ends_with("::StatusCode") {
        let code = format!("{part:?}").parse();
        return code.is_ok_and(|code: u16| matches!(code, 206 | 304 | 400..));
    }
    let may_be_headers = name.contains("[(") || name.contains("http::") || name.contains("axum");
    may_be_headers && format!("{part:?}").to_ascii_lowercase().contains("cookie")
}

/// Whether a tuple's last member is headers or a status, and not a body, which may say anything.
fn is_a_head<P>() -> bool {
    let heads = [
        "[(",
        "http::",
        "axum::response::",
        "axum_core::response::",
        "axum_extra::extract::",
    ];
    let name = type_name::<P>();
    heads.iter().any(|head| name.starts_with(head)) && !name.contains("::Html<")
}

/// An application's own part of a response may set a cookie that its `Debug` does not show.
fn is_known<P>() -> bool {
    const KNOWN: [&str; 6] = ["alloc", "core", "std", "bytes", "http", "headers"];
    crates_in(type_name::<P>()).all(|name| KNOWN.contains(&name) || name.starts_with("axum"))
}

macro_rules! tuples {
    ($($($part:ident $index:tt)* ; $last:tt),*) => {$(
        impl<$($part: Debug,)* Z> Headed<false> for ($($part,)* Z) {
            fn may_store(&self) -> bool {
                !is_a_head::<Z>() $(&& !forbids_storing(&self.$index))*
            }

            fn has_only_known_parts() -> bool {
                $(is_known::<$part>())&&*
            }
        }

        impl<$($part: Debug,)* Z: Debug> Headed<true> for ($($part,)* Z) {
            fn may_store(&self) -> bool {
                !(is_a_head::<Z>() && forbids_storing(&self.$last)) $(&& !forbids_storing(&self.$index))*
            }

            fn has_only_known_parts() -> bool {
                <Self as Headed<false>>::has_only_known_parts()
            }
        }
    )*};
}

tuples!(A 0; 1, A 0 B 1; 2, A 0 B 1 C 2; 3, A 0 B 1 C 2 D 3; 4);

impl<T: Headed<true>> Second<T> {
    #[inline]
    pub fn response_shape<S>(&self, shape: S) -> Guarded<S, true> {
        Guarded(shape)
    }
}

impl<T: Headed<false>> Third<T> {
    #[inline]
    pub fn response_shape<S>(&self, shape: S) -> Guarded<S, false> {
        Guarded(shape)
    }
}
