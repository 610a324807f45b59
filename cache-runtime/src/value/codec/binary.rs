//! The default codec.

use std::io;

use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

use super::{Codec, Error};

/// The most arrays and maps inside one another, as in `serde_json`.
const MAX_DEPTH: usize = 128;

/// The default: MessagePack with field names, which supports every serde attribute. Most plain structs and
/// enums are stored as postcard instead, which is quicker.
///
/// ```
/// use cache_runtime::codec::{Binary, Codec};
///
/// let mut bytes = Vec::new();
/// Binary::encode(&(1, "a"), &mut bytes).unwrap();
/// assert_eq!(Binary::decode::<(u8, String)>(&bytes).unwrap(), (1, "a".into()));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Binary;

// Both directions say "human-readable" because serde always does when it replays what it buffered
// for `flatten`, `untagged` or a tag: a UUID or an address in its compact form would not come back.
impl Codec for Binary {
    const NAME: &'static str = "binary";

    fn encode<T: Serialize>(value: &T, output: &mut impl io::Write) -> Result<(), Error> {
        let mut writer = rmp_serde::Serializer::new(output)
            .with_struct_map()
            .with_human_readable();
        Ok(value.serialize(&mut writer)?)
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
        check_framing(bytes).ok_or("not exactly one MessagePack value of at most 128 levels")?;
        Ok(T::deserialize(
            &mut rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable(),
        )?)
    }
}

/// Checks that the bytes are one value, that all its lengths are true, and that it is shallow.
///
/// rmp-serde ignores trailing bytes, and its own depth limit does not count enums.
fn check_framing(mut bytes: &[u8]) -> Option<()> {
    // How many values are still due at this level, and at each level around it.
    let mut due = 1;
    let mut outer = SmallVec::<[usize; 16]>::new();
    loop {
        while due == 0 {
            match outer.pop() {
                Some(rest) => due = rest,
                None => return bytes.is_empty().then_some(()),
            }
        }
        due -= 1;
        let marker = *bytes.split_off_first()?;
        let mut length = |width: usize| {
            let digits = bytes.split_off(..width)?;
            Some(
                digits
                    .iter()
                    .fold(0, |length, &digit| length << 8 | usize::from(digit)),
            )
        };
        let (payload, children) = match marker {
            0x00..=0x7f | 0xe0..=0xff | 0xc0 | 0xc2 | 0xc3 => continue, // small integer, nil, bool
            0xa0..=0xbf => (usize::from(marker & 0x1f), 0),             // short string
            0x80..=0x8f => (0, usize::from(marker & 0x0f) * 2),         // short map
            0x90..=0x9f => (0, usize::from(marker & 0x0f)),             // short array
            0xca..=0xd3 => (1 << (marker & 3), 0),                      // float, integer
            0xc4..=0xc6 => (length(1 << (marker - 0xc4))?, 0),          // bytes
            0xd9..=0xdb => (length(1 << (marker - 0xd9))?, 0),          // string
            0xdc..=0xdd => (0, length(2 << (marker - 0xdc))?),          // array
            0xde..=0xdf => (0, length(2 << (marker - 0xde))?.checked_mul(2)?), // map
            0xc1 | 0xc7..=0xc9 | 0xd4..=0xd8 => return None,            // reserved, extension
        };
        bytes = bytes.get(payload..)?;
        if children > 0 {
            if outer.len() == MAX_DEPTH {
                return None;
            }
            outer.push(std::mem::replace(&mut due, children));
        }
    }
}
