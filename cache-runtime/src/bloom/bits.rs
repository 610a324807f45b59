//! A Bloom filter's bits. `bloom.lua` numbers them in the same way.

use std::fmt::Display;

use xxhash_rust::xxh3::xxh3_128;

use crate::Error;

/// 128 MiB, which is 112 million ids at 1%.
const MAX_BITS: f64 = (1u64 << 30) as f64;

/// Two hashes of an id's text. With 48 bits each, Lua computes with them exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hashed(pub u64, pub u64);

impl Hashed {
    pub fn new(id: impl Display) -> Self {
        let hash = xxh3_128(id.to_string().as_bytes());
        Self((hash >> 80) as u64, hash as u64 >> 16)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size {
    /// A multiple of 8.
    pub bits: u64,
    pub hashes: u64,
}

impl Size {
    pub fn new(capacity: u64, false_positives: f64) -> Result<Self, Error> {
        let invalid = |reason| Error::InvalidSetting {
            name: "bloom_filter",
            reason,
        };
        if !(1e-9..=0.5).contains(&false_positives) {
            return Err(invalid(
                "expected a false-positive rate from 0.000000001 to 0.5, such as 0.01 for 1%",
            ));
        }
        let hashes = -false_positives.log2();
        let bits = capacity as f64 * hashes / std::f64::consts::LN_2;
        if capacity == 0 || bits > MAX_BITS {
            return Err(invalid(
                "expected a capacity of at least 1, for which the filter fits in 128 MiB",
            ));
        }
        Ok(Self {
            bits: (bits as u64 + 1).next_multiple_of(64),
            hashes: hashes.round() as u64,
        })
    }

    /// Each bit's byte and mask. The cubic term keeps them apart when the step is a multiple of the size.
    fn places(self, id: Hashed) -> impl Iterator<Item = (usize, u8)> {
        let (first, step) = (id.0 % self.bits, id.1 % self.bits);
        (0..self.hashes).map(move |i| {
            let bit = (first + i * step + i * i * i) % self.bits;
            ((bit / 8) as usize, 0x80 >> (bit % 8))
        })
    }
}

pub(crate) struct Bits {
    pub size: Size,
    pub bytes: Vec<u8>,
}

impl Bits {
    pub fn new(size: Size) -> Self {
        let bytes = vec![0; (size.bits / 8) as usize];
        Self { size, bytes }
    }

    pub fn add(&mut self, id: Hashed) {
        for (byte, mask) in self.size.places(id) {
            self.bytes[byte] |= mask;
        }
    }

    pub fn may_contain(&self, id: Hashed) -> bool {
        let mut places = self.size.places(id);
        places.all(|(byte, mask)| self.bytes[byte] & mask != 0)
    }

    pub fn merge(&mut self, other: &Self) {
        for (byte, other) in self.bytes.iter_mut().zip(&other.bytes) {
            *byte |= other;
        }
    }
}
