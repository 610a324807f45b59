//! Values: their bytes, their size, and the shape that tells one build's from another's.

mod audit;
mod check;
pub mod codec;
mod debug;
mod layout;
mod loss;
mod shape;
mod survey;
#[cfg(test)]
mod tests;

use std::any::type_name;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use self::debug::crates_in;
pub(crate) use self::loss::Loss;
use self::{
    check::Pair,
    codec::{Binary, Codec, Output, positional},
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

    /// The value's bytes in the codec's own format, if they are at most `limit` and bring it back.
    pub(crate) fn encode(&self, value: &T, limit: usize) -> Result<Vec<u8>, Unstorable> {
        Ok(self.round_trip(value, limit, None, false)?.0)
    }

    /// As `encode`, but positional where that works, and with the copy that the bytes decode to. `heap`
    /// is what the surveyor has found, which saves a second walk of most values.
    pub(crate) fn encode_measured(
        &self,
        value: &T,
        limit: usize,
        heap: Option<usize>,
    ) -> Result<(Vec<u8>, T), Unstorable> {
        let (heap, shape) = (heap.filter(|&heap| heap <= limit), Shape::of(self.probe));
        if self.codec != Binary::NAME || !shape.is_positional || shape.needs_names.load(Relaxed) {
            return self.round_trip(value, limit, heap, false);
        }
        self.round_trip(value, limit, heap, true).or_else(|reason| {
            let named = self.round_trip(value, limit, heap, false)?;
            // The trace cannot see an attribute such as `skip_serializing_if`.
            (shape.needs_names).store(reason != Unstorable::TooLarge, Relaxed);
            Ok(named)
        })
    }

    fn round_trip(
        &self,
        value: &T,
        limit: usize,
        heap: Option<usize>,
        is_positional: bool,
    ) -> Result<(Vec<u8>, T), Unstorable> {
        let shape = Shape::of(self.probe);
        let is_traced = is_positional || shape.complete;
        let digest = match heap.is_some() && is_traced {
            true => None,
            // Either walk stops at a depth where a codec would go on to overflow the stack.
            false => Some(self.surveyor.digest(value)?),
        };
        let mut header = Vec::with_capacity(heap.unwrap_or(0) + 128);
        match digest.filter(|_| !is_traced) {
            None if is_positional => header.push(POSITIONAL),
            None => header.push(TRACED),
            Some(digest) => header.extend([SEALED].into_iter().chain(digest.to_le_bytes())),
        }
        let Format { write, read } = match is_positional {
            true => self.positional,
            false => self.format,
        };
        let payload_start = header.len();
        let checked = unless_it_panics(|| {
            let mut output = Output::new(header, limit);
            let is_written = write(value, &mut output);
            let bytes = output.finish().ok_or(Unstorable::TooLarge)?;
            if !is_written {
                return Err(Loss::Unwritable.into());
            }
            let copy = read(&bytes[payload_start..]).map_err(|error| Loss::undecodable(&error))?;
            let pair = Pair {
                original: value,
                copy: &copy,
                digest,
                size: bytes.len(),
                is_positional,
            };
            self.check_copy(shape, pair)?;
            Ok((bytes, copy))
        });
        checked.ok_or(Loss::Panicked)?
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
        let read = |format: &Format<T>, payload| unless_it_panics(|| (format.read)(payload))?.ok();
        match bytes.split_first()? {
            (&POSITIONAL, payload) if Shape::of(self.probe).is_positional => {
                read(&self.positional, payload)
            }
            (&TRACED, payload) => read(&self.format, payload),
            (&SEALED, rest) => {
                let (digest, payload) = rest.split_first_chunk()?;
                let value = read(&self.format, payload)?;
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
