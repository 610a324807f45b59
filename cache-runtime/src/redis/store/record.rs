//! An entry's bytes in Redis. Numbers are big-endian.
//!
//! | Offset | Bytes | Field |
//! |---|---|---|
//! | 0 | 1 | variant: 0 a value, 1 `None`, 2 an error |
//! | 1 | 1 | flags: 1 if strict, 2 if provisional |
//! | 2 | 8, 8 | epoch, position (scripts read these) |
//! | 18 | 4 | id (`claim.lua` reads it) |
//! | 22 | 32 | BLAKE3 digest of the function and key |
//! | 54 | 8, 8 | birth and expiry, in microseconds of the control node's clock |
//! | 70 | 4 | load time in microseconds |
//! | 74 | 4, n | the tags' length, and the tags with spaces between |
//! | | | the encoded value, then xxh3-64 of all that came before |

use std::time::Duration;

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use crate::backend::{Facts, Record};
use crate::clock::StoreTime;
use crate::validity::{Epoch, Position, Stamp};
use crate::value::Variant;

const FIXED: usize = 78;
const CHECKSUM: usize = 8;
const VARIANTS: [Variant; 3] = [Variant::Value, Variant::Absent, Variant::Error];

pub(super) fn stamp_bytes(stamp: Stamp) -> [u8; 16] {
    (u128::from(stamp.epoch.0) << 64 | u128::from(stamp.position.0)).to_be_bytes()
}

impl<'a> Record<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let Self {
            facts,
            digest,
            tags,
            value,
        } = *self;
        let mut out = Vec::with_capacity(FIXED + tags.len() + value.len() + CHECKSUM);
        let flags = u8::from(facts.strict) | u8::from(facts.is_provisional) << 1;
        out.put_slice(&[facts.variant as u8, flags]);
        out.put_slice(&stamp_bytes(facts.stamp));
        out.put_u32(facts.id);
        out.put_slice(digest);
        out.put_u64(facts.born.as_micros());
        out.put_u64(facts.expires.as_micros());
        out.put_u32(facts.load_time.as_micros().try_into().unwrap_or(u32::MAX));
        out.put_u32(tags.len() as u32);
        out.put_slice(tags.as_bytes());
        out.put_slice(value);
        out.put_u64(xxh3_64(&out));
        out
    }

    /// What `claim.lua` takes for the id of these bytes, whether or not they are a record.
    pub fn id_of(bytes: &[u8]) -> u32 {
        bytes.get(18..22).map_or(0, |mut id| id.get_u32())
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (rest, checksum) = bytes.split_last_chunk::<CHECKSUM>()?;
        (xxh3_64(rest) == u64::from_be_bytes(*checksum)).then_some(())?;
        Self::read(rest)
    }

    /// Reads the start of a record, with no checksum. The value is as much as follows the tags there.
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (fixed, rest) = bytes.split_first_chunk::<FIXED>()?;
        let mut fixed = &fixed[..];
        let (variant, flags) = (*VARIANTS.get(usize::from(fixed.get_u8()))?, fixed.get_u8());
        let stamp = Stamp {
            epoch: Epoch(fixed.get_u64()),
            position: Position(fixed.get_u64()),
        };
        let id = fixed.get_u32();
        let (digest, mut fixed) = fixed.split_first_chunk()?;
        let facts = Facts {
            variant,
            strict: flags & 1 != 0,
            is_provisional: flags & 2 != 0,
            stamp,
            id,
            born: StoreTime::from_micros(fixed.get_u64()),
            expires: StoreTime::from_micros(fixed.get_u64()),
            load_time: Duration::from_micros(fixed.get_u32().into()),
        };
        let (tags, value) = rest.split_at_checked(fixed.get_u32() as usize)?;
        let tags = str::from_utf8(tags).ok()?;
        Some(Self {
            facts,
            digest,
            tags,
            value,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded() -> Vec<u8> {
        let facts = Facts {
            variant: Variant::Error,
            strict: true,
            is_provisional: false,
            stamp: Stamp {
                epoch: Epoch(3),
                position: Position(4),
            },
            id: 5,
            born: StoreTime::from_micros(7),
            expires: StoreTime::from_micros(8),
            load_time: Duration::from_micros(9),
        };
        let record = Record {
            facts,
            digest: &[6; 32],
            tags: "a b:1",
            value: b"v",
        };
        record.encode()
    }

    #[test]
    fn a_record_has_the_documented_layout_and_reads_back() {
        let bytes = encoded();
        let number = |n: u8, len: usize| [vec![0; len - 1], vec![n]].concat();
        let fields = [
            vec![2, 1],
            number(3, 8),
            number(4, 8),
            number(5, 4),
            vec![6; 32],
            number(7, 8),
        ];
        let rest = [number(8, 8), number(9, 4), number(5, 4), b"a b:1v".to_vec()];
        assert_eq!(
            bytes[..bytes.len() - CHECKSUM],
            [fields.concat(), rest.concat()].concat()
        );
        assert_eq!(Record::id_of(&bytes), 5);
        assert_eq!(Record::decode(&bytes).unwrap().encode(), bytes);
    }

    #[test]
    fn a_cut_or_changed_record_is_refused() {
        let bytes = encoded();
        let mut rng = fastrand::Rng::with_seed(3);
        for at in 0..bytes.len() {
            assert!(Record::decode(&bytes[..at]).is_none());
            let mut changed = bytes.clone();
            changed[at] ^= rng.u8(1..);
            assert!(Record::decode(&changed).is_none());
        }
    }
}
