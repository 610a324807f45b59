//! The bincode 2 codec.

use std::io;

use bincode::{
    config,
    serde::{BorrowedSerdeDecoder, encode_into_std_write},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Codec, Error, guard};

/// bincode 2. Needs the `bincode` feature.
///
/// It is not self-describing, so values that use `flatten`, `untagged`, `tag`,
/// `skip_serializing_if` or `serde_json::Value` do not come back, and are not stored in Redis.
///
/// ```
/// use cache_runtime::codec::{Bincode, Codec};
///
/// assert_eq!(Bincode::decode::<String>(b"\x02hi").unwrap(), "hi");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Bincode;

impl Codec for Bincode {
    const NAME: &'static str = "bincode-2";

    fn encode<T: Serialize>(value: &T, output: &mut impl io::Write) -> Result<(), Error> {
        encode_into_std_write(value, output, config::standard())?;
        Ok(())
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
        let mut decoder = BorrowedSerdeDecoder::from_slice(bytes, config::standard(), ());
        let value = guard::deserialize(decoder.as_deserializer(), bytes.len())?;
        match u8::deserialize(decoder.as_deserializer()) {
            Ok(_) => Err("bytes follow the value".into()),
            Err(_) => Ok(value),
        }
    }
}
