//! Values: their bytes, their size, and the shape that tells one build's from another's.

mod audit;
pub mod codec;
mod debug;
mod layout;
mod loss;
mod shape;
mod survey;
#[cfg(test)]
mod tests;
mod trip;

use std::any::type_name;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use self::debug::crates_in;
pub(crate) use self::loss::Loss;
use self::{
    codec::{Codec, Output, positional},
    shape::Shape,
};
pub use self::{debug::Printer, survey::Surveyor};

/// The first byte of a value whose fingerprint vouches for its whole shape.
const TRACED: u8 = 0;
/// The first byte of any other value. A digest follows, which the decoded value must have too.
const SEALED: u8 = 1;
/// The first byte of a traced value in the positional format. Redis may hold another format under 2.
const POSITIONAL: u8 = 3;

/// One way to turn a `T` into bytes and back.
struct Format<T> {
    write: fn(&T, &mut Output) -> bool,
    read: fn(&[u8]) -> Result<T, codec::Error>,
}

/// Everything that the cache does with a `T` through serde, with the bounds erased.
pub struct Wire<T> {
    codec: &'static str,
    format: Format<T>,
    positional: Format<T>,
    equal: Option<fn(&T, &T) -> bool>,
    printer: Option<Printer<T>>,
    always_prints: bool,
    pub(crate) surveyor: Surveyor<T>,
    probe: shape::Probe,
}

/// Why a value has no bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unstorable {
    TooLarge,
    Lossy(Loss),
}

impl From<Loss> for Unstorable {
    fn from(loss: Loss) -> Self {
        Self::Lossy(loss)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Measure {
    /// An estimate of the bytes that the value holds on the heap, without `size_of::<T>()`.
    /// More than any cache holds if the value is too deep to measure, and `None` if nothing can
    /// weigh it.
    pub heap: Option<usize>,
    pub top: Top,
    /// Whether a clone could hold spare capacity, which `heap` does not count.
    pub may_hold_spare: bool,
}

/// The outermost thing that a value serializes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Top {
    Value,
    None,
    Err,
}

/// Which part of an output an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variant {
    Value,
    Absent,
    Error,
}

/// Runs a value's own trait methods. `None` if they panic, which the plain function would not have.
fn unless_it_panics<R>(run: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(run)).ok()
}

impl<T> Wire<T> {
    /// Encodes only the values that decode to an equal one.
    pub const fn checked<C: Codec>() -> Self
    where
        T: Serialize + DeserializeOwned + PartialEq,
    {
        Self {
            equal: Some(T::eq),
            ..Self::trusted::<C>()
        }
    }

    /// Trusts that a value serializes all that matters of it. The codec is still checked.
    pub const fn trusted<C: Codec>() -> Self
    where
        T: Serialize + DeserializeOwned,
    {
        Self {
            codec: C::NAME,
            format: Format {
                write: |value, output| C::encode(value, output).is_ok(),
                read: C::decode,
            },
            positional: Format {
                write: positional::write,
                read: positional::read,
            },
            equal: None,
            printer: None,
            always_prints: false,
            surveyor: Surveyor::new(),
            probe: shape::probe::<T>,
        }
    }

    /// Also requires that the decoded value prints as the original does.
    pub(crate) const fn printed_by(self, printer: Option<Printer<T>>) -> Self {
        Self { printer, ..self }
    }

    /// For a copy that is to replace the original in its own process, which is printed whatever the audit says.
    pub(crate) const fn always_printing(self, always_prints: bool) -> Self {
        Self {
            always_prints,
            ..self
        }
    }

    fn format(&self, is_positional: bool) -> &Format<T> {
        match is_positional {
            true => &self.positional,
            false => &self.format,
        }
    }

    /// Whether a decoded copy that passes the check can stand in for the original in its own process.
    /// This asks more than sharing does, since there a clone would have lost nothing.
    pub(crate) fn copies_faithfully(&self) -> bool {
        let shows_everything = || {
            let shape = Shape::of(self.probe);
            self.printer.is_some() && shape.complete && !shape.hides_fields
        };
        self.equal.is_some() && (debug::has_exact_equality(type_name::<T>()) || shows_everything())
    }

    /// The value, unless the bytes are damaged or come from a build where it has other fields.
    pub(crate) fn decode(&self, bytes: &[u8]) -> Option<T> {
        let read = |is_positional, payload| {
            unless_it_panics(|| (self.format(is_positional).read)(payload))?.ok()
        };
        match bytes.split_first()? {
            (&POSITIONAL, payload) if Shape::of(self.probe).is_positional => read(true, payload),
            (&TRACED, payload) => read(false, payload),
            (&SEALED, rest) => {
                let (digest, payload) = rest.split_first_chunk()?;
                let value = read(false, payload)?;
                (self.surveyor.digest(&value) == Ok(u64::from_le_bytes(*digest))).then_some(value)
            }
            _ => None,
        }
    }

    /// `None` if the type has no `==`.
    pub(crate) fn are_equal(&self, one: &T, other: &T) -> Option<bool> {
        Some(self.equal?(one, other))
    }

    /// A hash of the codec's name and of `T`'s shape, as far as it can be traced.
    pub(crate) fn fingerprint(&self) -> u64 {
        xxh3_64_with_seed(self.codec.as_bytes(), Shape::of(self.probe).hash)
    }
}

impl<T> Clone for Wire<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Wire<T> {}

impl<T> Clone for Format<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Format<T> {}
