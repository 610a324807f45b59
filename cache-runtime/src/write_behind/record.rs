//! The stored format, version 1.
//!
//! A *write* is the pair of key and value in the `Binary` codec. A stream entry has the fields `v`,
//! the version, and `w`, the write. A batch is a run of frames, one for each entry, whose names and
//! values are frames in turn. A frame is a big-endian `u32` and that many bytes.

use serde::{Serialize, de::DeserializeOwned};

use crate::Error;
use crate::codec::{Binary, Codec};
use crate::value::{Unstorable, Wire};

const MAX_WRITE: usize = 1 << 20;
/// The frames of `v`, `1` and `w`.
const HEADER: &[u8] = b"\0\0\0\x01v\0\0\0\x011\0\0\0\x01w";
/// What a record adds to its write.
pub(super) const OVERHEAD: usize = HEADER.len() + 8;

pub(super) fn encode<T>(pair: &T, capacity: usize) -> Result<Vec<u8>, Error>
where
    T: Serialize + DeserializeOwned + PartialEq,
{
    // Only its checks are wanted. Its bytes would tie the write to this build's shape of the type.
    let checked = Wire::checked::<Binary>().encode(pair, MAX_WRITE.min(capacity - OVERHEAD));
    let mut write = Vec::new();
    match checked.map(|_| Binary::encode(pair, &mut write)) {
        Ok(Ok(())) => Ok(write),
        Err(Unstorable::TooLarge) => Err(Error::InvalidWrite(
            "it is larger than 1 MiB or than the queue's `capacity`",
        )),
        _ => Err(Error::InvalidWrite(
            "it does not decode to an equal key and value; look for `#[serde(skip)]`, NaN, \
             look-alike untagged variants or nesting over 128 levels",
        )),
    }
}

pub(super) fn append(records: &mut Vec<u8>, write: &[u8]) {
    records.extend(((write.len() + OVERHEAD - 4) as u32).to_be_bytes());
    records.extend(HEADER);
    records.extend((write.len() as u32).to_be_bytes());
    records.extend(write);
}

/// Each record with its frame. Damaged bytes at the end are one more, so none are lost.
pub(super) fn split(mut records: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = unframe(records).map_or(records.len(), |content| content.len() + 4);
        records.split_off(..length).filter(|_| length > 0)
    })
}

pub(super) fn decode<T: DeserializeOwned>(record: &[u8]) -> Option<T> {
    let write = unframe(unframe(record)?.strip_prefix(HEADER)?)?;
    // A field that this release does not know may change what the write means.
    (record.len() == write.len() + OVERHEAD).then(|| Binary::decode(write).ok())?
}

fn unframe(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.get(..u32::from_be_bytes(*length) as usize)
}
