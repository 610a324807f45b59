//! What the default codec writes for a type whose whole shape is in its key: postcard, which has no
//! names or type markers.
//!
//! It has no limits of its own, so it is only for the types that `Shape::is_positional` allows.

use std::convert::Infallible;
use std::io::Write;
use std::panic::resume_unwind;

use postcard2::{BufferFull, Deserializer, de_flavors, ser_flavors};
use serde::{Serialize, de::DeserializeOwned};

use super::{Error, Output};

pub(in crate::value) fn write<T: Serialize>(value: &T, output: &mut Output) -> bool {
    postcard2::serialize_with_flavor(value, output).is_ok()
}

/// It unwinds if the bytes end too soon.
pub(in crate::value) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let mut reader = Deserializer::from_flavor(Input(bytes));
    let value = T::deserialize(&mut reader)?;
    reader.finalize()?;
    Ok(value)
}

/// Bytes whose end cannot be ignored. If it were an error, an item that falls back on a default would
/// swallow it, and a list with a false length would never end.
///
/// No type is positional where panics abort, and this unwinding does not run the panic hook.
struct Input<'a>(&'a [u8]);

#[cold]
fn end() -> ! {
    resume_unwind(Box::new(()))
}

impl<'a> de_flavors::Flavor<'a> for Input<'a> {
    type Remainder = ();
    type Source = &'a [u8];
    type PopError = Infallible;
    type FinalizeError = &'static str;

    #[inline]
    fn pop(&mut self) -> Result<u8, Infallible> {
        Ok(*self.0.split_off_first().unwrap_or_else(|| end()))
    }

    #[inline]
    fn try_take_n(&mut self, count: usize) -> Result<&'a [u8], Infallible> {
        Ok(self.0.split_off(..count).unwrap_or_else(|| end()))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }

    fn finalize(self) -> Result<(), &'static str> {
        (self.0.is_empty().then_some(())).ok_or("bytes follow the value")
    }
}

// postcard's own adapter for `Write` needs its `std` feature, which makes every error a `String` wide.
impl ser_flavors::Flavor for &mut Output {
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
