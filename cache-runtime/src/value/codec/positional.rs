//! What the default codec writes for a type whose whole shape is in its key: MessagePack without the
//! names of fields. It is only for the types that `Shape::is_positional` allows.

use serde::{Serialize, de::DeserializeOwned};

use super::binary::check_framing;
use super::{Error, Output};

pub(in crate::value) fn write<T: Serialize>(value: &T, output: &mut Output) -> bool {
    rmp_serde::encode::write(output, value).is_ok()
}

pub(in crate::value) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    check_framing(bytes).ok_or("not exactly one MessagePack value")?;
    Ok(rmp_serde::from_slice(bytes)?)
}
