//! What the default codec writes for a type whose whole shape is in its key: postcard, which has no
//! names or type markers.
//!
//! It has no limits of its own, so it is only for the types that `Shape::is_positional` allows.

use std::convert::Infallible;
use std::io::Write;

use postcard2::BufferFull;
use postcard2::ser_flavors::Flavor;
use serde::{Serialize, de::DeserializeOwned};

use super::{Error, Output};

pub(in crate::value) fn write<T: Serialize>(value: &T, output: &mut Output) -> bool {
    postcard2::serialize_with_flavor(value, output).is_ok()
}

pub(in crate::value) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    match postcard2::take_from_bytes(bytes)? {
        (value, []) => Ok(value),
        _ => Err("bytes follow the value".into()),
    }
}

// postcard's own adapter for `Write` needs its `std` feature, which makes every error a `String` wide.
impl Flavor for &mut Output {
    type Output = ();
    type PushError = BufferFull;
    type FinalizeError = Infallible;

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> Result<(), BufferFull> {
        self.write_all(bytes).map_err(|_| BufferFull)
    }

    #[inline]
    fn try_push(&mut self, byte: u8) -> Result<(), BufferFull> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> Result<(), Infallible> {
        Ok(())
    }
}
