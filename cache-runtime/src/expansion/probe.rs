//! Questions about the user's types, which a macro cannot answer from tokens.
//!
//! Method lookup skips an `impl` whose bounds do not hold and tries the `Deref` target next. So a
//! method of [`Probe`] is the answer for the most particular types, and its namesakes on [`Second`] to
//! [`Last`] are the answers for the rest. All of them are empty, and cost nothing at run time.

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
mod key;
mod lazy;
mod output;
mod response;
mod target;
mod tuple;
mod value;

pub use depth::Shallow;
pub use input::{Copied, is_portable};
pub use key::converted;
pub use target::{Newtype, add_from_output, write_cluster};

pub struct Probe<T>(Second<T>);
pub struct Second<T>(Third<T>);
pub struct Third<T>(Fourth<T>);
pub struct Fourth<T>(Fifth<T>);
pub struct Fifth<T>(Last<T>);
pub struct Last<T>(PhantomData<fn() -> T>);

impl<T> Probe<T> {
    #[allow(clippy::new_without_default)]
    #[inline]
    pub const fn new() -> Self {
        Self(Second(Third(Fourth(Fifth(Last(PhantomData))))))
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

macro_rules! levels {
    ($($level:ident then $next:ident),*) => {$(
        impl<T> Deref for $level<T> {
            type Target = $next<T>;

            #[inline]
            fn deref(&self) -> &$next<T> {
                &self.0
            }
        }
    )*};
}

levels!(Probe then Second, Second then Third, Third then Fourth, Fourth then Fifth, Fifth then Last);
