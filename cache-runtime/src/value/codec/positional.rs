//! What the default codec writes for a type whose whole shape is in its key: MessagePack without the
//! names of fields. It is only for the types that `Shape::is_positional` allows.

use serde::{Serialize, de::DeserializeOwned};

use super::binary::MAX_DEPTH;
use super::{Error, Output};

pub(in crate::value) fn write<T: Serialize>(value: &T, output: &mut Output) -> bool {
    rmp_serde::encode::write(output, value).is_ok()
}

/// The type's shape bounds the depth, except within a field that it does not know and so passes over.
pub(in crate::value) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(MAX_DEPTH);
    Ok(T::deserialize(&mut reader)?)
}
