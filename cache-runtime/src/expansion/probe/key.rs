//! How an input is keyed: as a `CacheKey`, or else by `==`.

use std::fmt::Debug;
use std::ops::Deref;

use super::{Fifth, Fourth, Last, Probe, Second, Third};
use crate::CacheKey;
use crate::key::{Comparable, Serial};

/// What stands for an input in the key. Generated code dereferences it, as it does a plain reference.
pub struct StandIn<K>(K);

impl<K> Deref for StandIn<K> {
    type Target = K;

    #[inline]
    fn deref(&self) -> &K {
        &self.0
    }
}

impl<'a, T: CacheKey + ?Sized> Probe<&'a T> {
    #[inline]
    pub fn keyed(&self, input: &'a T) -> &'a T {
        input
    }
}

macro_rules! by_equality {
    ($of:ident: [$($bound:tt)*] at $borrowed:ident and $owned:ident) => {
        impl<T: $($bound)* + ?Sized> $borrowed<&&T> {
            #[inline]
            pub fn keyed(&self, input: &&T) -> StandIn<Serial> {
                StandIn(Serial::$of::<T>(input))
            }
        }

        impl<T: $($bound)* + ?Sized> $borrowed<&Option<&T>> {
            #[inline]
            pub fn keyed(&self, input: &Option<&T>) -> StandIn<Option<Serial>> {
                StandIn(input.map(Serial::$of))
            }
        }

        impl<T: $($bound)* + ?Sized> $owned<&T> {
            #[inline]
            pub fn keyed(&self, input: &T) -> StandIn<Serial> {
                StandIn(Serial::$of(input))
            }
        }
    };
}

// Both levels for references come first, since a reference is `Comparable` only if it is `'static`.
by_equality!(of_printable: [Comparable + Debug] at Second and Fourth);
by_equality!(of: [Comparable] at Third and Fifth);

impl<T> Last<T> {
    /// The input itself, so that the compiler's error names its type.
    pub fn keyed(&self, input: T) -> T {
        input
    }
}

impl<T: Clone> Probe<T> {
    /// An input for a cluster to own, since the body needs it too.
    #[inline]
    pub fn copy(&self, input: &T) -> T {
        input.clone()
    }
}

/// An `impl Into<T>` argument, converted so that it can be keyed. The body still sees only its bounds.
#[inline]
pub fn converted<T: CacheKey + Clone + Debug>(input: T) -> impl Into<T> + CacheKey + Clone + Debug {
    input
}
