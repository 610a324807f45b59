//! Values: their bytes, their size, and the shape that tells one build's from another's.

pub mod codec;
mod layout;
mod shape;
mod survey;
#[cfg(test)]
mod tests;

use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::{
    codec::{Codec, Output},
    shape::Shape,
    survey::{Goal, Report},
};

/// The first byte of a value whose fingerprint vouches for its whole shape.
const TRACED: u8 = 0;
/// The first byte of any other value. A digest follows, which the decoded value must have too.
const SEALED: u8 = 1;

/// Everything that the cache does with a `T` through serde, with the bounds erased.
pub struct Wire<T> {
    codec: &'static str,
    write: fn(&T, &mut Output) -> bool,
    read: fn(&[u8]) -> Option<T>,
    equal: Option<fn(&T, &T) -> bool>,
    survey: fn(&T, Goal) -> Report,
    probe: shape::Probe,
}

/// Why a value has no bytes. It holds no message, since a codec's can quote the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unstorable {
    TooLarge,
    /// The codec failed, or the bytes decode to something else.
    Lossy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Measure {
    /// An estimate of the bytes that the value holds on the heap, without `size_of::<T>()`.
    /// More than any cache holds if the value is too deep to measure.
    pub heap: usize,
    pub top: Top,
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

pub(crate) fn measure<T: Serialize>(value: &T) -> Measure {
    survey::run(value, Goal::Size).measure
}

pub(crate) fn digest<T: Serialize>(value: &T) -> Option<u64> {
    survey::run(value, Goal::Digest).digest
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
            write: |value, output| C::encode(value, output).is_ok(),
            read: |bytes| C::decode(bytes).ok(),
            equal: None,
            survey: survey::run,
            probe: shape::probe::<T>,
        }
    }

    /// The value's bytes, if the codec writes at most `limit` and they bring the value back.
    pub(crate) fn encode(&self, value: &T, limit: usize) -> Result<Vec<u8>, Unstorable> {
        self.encode_measured(value, limit, None)
    }

    /// As `encode`. `heap` is what [`measure`] has found, which saves a second walk of most values.
    pub(crate) fn encode_measured(
        &self,
        value: &T,
        limit: usize,
        heap: Option<usize>,
    ) -> Result<Vec<u8>, Unstorable> {
        let (shape, heap) = (Shape::of(self.probe), heap.filter(|&heap| heap <= limit));
        let digest = match heap.is_some() && shape.complete && self.equal.is_some() {
            true => 0,
            // Either walk stops at a depth where a codec would go on to overflow the stack.
            false => self.digest(value).ok_or(Unstorable::Lossy)?,
        };
        let mut header = Vec::with_capacity(heap.unwrap_or(0) + 128);
        match shape.complete {
            true => header.push(TRACED),
            false => header.extend([SEALED].into_iter().chain(digest.to_le_bytes())),
        }
        let mut output = Output::new(header, limit);
        let written = (self.write)(value, &mut output);
        let bytes = output.finish().ok_or(Unstorable::TooLarge)?;
        let same = |copy: T| match self.equal {
            Some(equal) => equal(value, &copy),
            None => self.digest(&copy) == Some(digest),
        };
        if written && self.decode(&bytes).is_some_and(same) {
            Ok(bytes)
        } else {
            Err(Unstorable::Lossy)
        }
    }

    /// The value, unless the bytes are damaged or come from a build where it has other fields.
    pub(crate) fn decode(&self, bytes: &[u8]) -> Option<T> {
        match bytes.split_first()? {
            (&TRACED, payload) => (self.read)(payload),
            (&SEALED, rest) => {
                let (digest, payload) = rest.split_first_chunk()?;
                let value = (self.read)(payload)?;
                (self.digest(&value)? == u64::from_le_bytes(*digest)).then_some(value)
            }
            _ => None,
        }
    }

    pub(crate) fn are_equal(&self, one: &T, other: &T) -> Option<bool> {
        match self.equal {
            Some(equal) => Some(equal(one, other)),
            None => Some(self.digest(one)? == self.digest(other)?),
        }
    }

    pub(crate) fn measure(&self, value: &T) -> Measure {
        (self.survey)(value, Goal::Size).measure
    }

    /// A hash of the codec's name and of `T`'s shape, as far as it can be traced.
    pub(crate) fn fingerprint(&self) -> u64 {
        xxh3_64_with_seed(self.codec.as_bytes(), Shape::of(self.probe).hash)
    }

    fn digest(&self, value: &T) -> Option<u64> {
        (self.survey)(value, Goal::Digest).digest
    }
}

impl<T> Clone for Wire<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Wire<T> {}
