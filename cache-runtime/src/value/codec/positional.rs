//! What the default codec writes for a type whose whole shape is in its key: `postcard`, which has no
//! names or type markers.
//!
//! It has no limits of its own, so it is only for the types that `Shape::is_positional` allows.

use postcard::ser_flavors::Flavor;
use serde::{Serialize, de::DeserializeOwned};
use std::io::Write;

use super::{Error, Output};

pub(in crate::value) fn write<T: Serialize>(value: &T, output: &mut Output) -> bool {
    postcard::serialize_with_flavor(value, output).is_ok()
}

pub(in crate::value) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    match postcard::take_from_bytes(bytes)? {
        (value, []) => Ok(value),
        _ => Err("bytes follow the value".into()),
    }
}

impl Flavor for &mut Output {
    type Output = ();

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        (self.write_all(bytes)).map_err(|_| postcard::Error::SerializeBufferFull)
    }

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
