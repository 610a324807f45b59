//! Questions about the user's types, which a macro cannot answer from tokens.
//!
//! Method lookup skips an `impl` whose bounds do not hold and tries the `Deref` target next. So a
//! method of [`Probe`] is the answer for the most particular types, and its namesakes on [`Second`]
//! and [`Last`] are the answers for the rest. All three are empty, and cost nothing at run time.

use std::marker::PhantomData;
use std::ops::Deref;

/// A trait that holds whenever its bounds do, and exists for the error when they do not.
macro_rules! advice {
    ($name:ident: [$($bounds:tt)*], $($diagnostic:tt)*) => {
        #[diagnostic::on_unimplemented($($diagnostic)*)]
        pub trait $name: $($bounds)* {}

        #[diagnostic::do_not_recommend]
        impl<T: ?Sized + $($bounds)*> $name for T {}
    };
}

mod depth;
mod input;
mod lazy;
mod output;
mod target;
mod value;

pub use depth::Shallow;
pub use input::{Copied, is_portable};
pub use target::{add_from_output, write_cluster};

pub struct Probe<T>(Second<T>);
pub struct Second<T>(Last<T>);
pub struct Last<T>(PhantomData<fn() -> T>);

impl<T> Probe<T> {
    #[allow(clippy::new_without_default)]
    #[inline]
    pub const fn new() -> Self {
        Self(Second(Last(PhantomData)))
    }

    #[inline]
    pub const fn of(_: &T) -> Self {
        Self::new()
    }

    #[inline]
    pub const fn output(_: &impl Future<Output = T>) -> Self {
        Self::new()
    }
}

impl<T> Deref for Probe<T> {
    type Target = Second<T>;

    #[inline]
    fn deref(&self) -> &Second<T> {
        &self.0
    }
}

impl<T> Deref for Second<T> {
    type Target = Last<T>;

    #[inline]
    fn deref(&self) -> &Last<T> {
        &self.0
    }
}
