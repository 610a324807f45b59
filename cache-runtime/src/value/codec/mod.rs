//! The formats that values are stored in. A function chooses one with `codec = ..`.
//!
//! A header of one or nine bytes precedes what the codec writes. The built-in codecs treat bytes that are
//! cut short, padded, too deep or that claim a false length as a miss, without allocating for the claim.

mod binary;
#[cfg(feature = "bincode")]
mod bincode;
#[cfg(feature = "bincode")]
mod guard;
pub(super) mod positional;

use std::io;

use serde::{Serialize, de::DeserializeOwned};

pub use self::binary::Binary;
#[cfg(feature = "bincode")]
pub use self::bincode::Bincode;

/// Why a codec failed. The cache logs only those parts of it that cannot quote the value.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// A format for values.
///
/// ```
/// use cache_runtime::codec::{Codec, Error};
/// use serde::{Serialize, de::DeserializeOwned};
///
/// struct PrettyJson;
///
/// impl Codec for PrettyJson {
///     const NAME: &'static str = "pretty-json";
///
///     fn encode<T: Serialize>(value: &T, output: &mut impl std::io::Write) -> Result<(), Error> {
///         Ok(serde_json::to_writer_pretty(output, value)?)
///     }
///
///     fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
///         Ok(serde_json::from_slice(bytes)?)
///     }
/// }
///
/// let mut bytes = Vec::new();
/// PrettyJson::encode(&[1, 2], &mut bytes)?;
/// assert_eq!(PrettyJson::decode::<[u8; 2]>(&bytes)?, [1, 2]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a codec: expected `Binary`, `Bincode`, `Json` or a type that \
               implements `codec::Codec`"
)]
pub trait Codec {
    /// Keeps this format's entries apart from all others. Change it when the format changes.
    const NAME: &'static str;

    /// Writes the value. `output` fails once the value passes the cache's size limit.
    fn encode<T: Serialize>(value: &T, output: &mut impl io::Write) -> Result<(), Error>;

    /// Reads a value from exactly these bytes.
    ///
    /// They come from outside the process: limit their depth, and believe no length in them.
    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error>;
}

/// JSON, for values that people read in Redis. Needs the `json` feature.
///
/// ```
/// use cache_runtime::codec::{Codec, Json};
///
/// assert_eq!(Json::decode::<Vec<u8>>(b"[1,2]").unwrap(), [1, 2]);
/// ```
#[cfg(feature = "json")]
#[derive(Clone, Copy, Debug)]
pub struct Json;

#[cfg(feature = "json")]
impl Codec for Json {
    const NAME: &'static str = "json";

    fn encode<T: Serialize>(value: &T, output: &mut impl io::Write) -> Result<(), Error> {
        Ok(serde_json::to_writer(output, value)?)
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

/// A buffer that refuses to grow past a limit.
pub(super) struct Output {
    bytes: Vec<u8>,
    max_len: usize,
    overflowed: bool,
}

impl Output {
    pub(super) fn new(header: Vec<u8>, limit: usize) -> Self {
        Self {
            max_len: header.len().saturating_add(limit),
            bytes: header,
            overflowed: false,
        }
    }

    pub(super) fn finish(self) -> Option<Vec<u8>> {
        (!self.overflowed).then_some(self.bytes)
    }
}

impl io::Write for Output {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() > self.max_len - self.bytes.len() {
            self.overflowed = true;
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
