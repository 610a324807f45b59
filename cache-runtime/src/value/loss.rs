//! Why a value did not come back from its bytes, in words that never quote the value.

use std::fmt;

use super::codec;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    /// `Serialize` or the codec failed, or the value nests too deeply.
    Unwritable,
    /// Decoding failed. The text is the part of the error that comes from the type.
    Undecodable(String),
    /// The decoded value differs from the original, in this field if `Debug` shows one.
    Changed(Option<String>),
    Panicked,
}

impl Loss {
    /// serde's messages quote the input, and a custom message may too. So only the parts of serde's
    /// own messages that come from the type are kept.
    pub(super) fn undecodable(error: &codec::Error) -> Self {
        const ABOUT_THE_TYPE: [&str; 3] = [
            "missing field `",
            "duplicate field `",
            "data did not match any variant of untagged enum ",
        ];
        const ABOUT_THE_INPUT: [&str; 3] = ["invalid type", "invalid value", "invalid length"];
        const OTHERS: [&str; 4] = [
            "unknown variant",
            "unknown field",
            "AnyNotSupported",
            "at most 128 levels",
        ];
        let message = error.to_string();
        let begins = |start: &&str| message.starts_with(start);
        let text = if ABOUT_THE_TYPE.iter().any(begins) {
            message.clone()
        } else if let Some(kind) = ABOUT_THE_INPUT.into_iter().find(begins)
            && let Some((_, expected)) = message.rsplit_once(", expected ")
        {
            format!("{kind}, expected {expected}")
        } else {
            let known = OTHERS.into_iter().find(|part| message.contains(part));
            known.unwrap_or("an error that may quote the value").into()
        };
        Self::Undecodable(text.chars().take(120).collect())
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unwritable => f.write_str("it nests too deeply, or encoding it fails"),
            Self::Undecodable(error) => write!(f, "decoding it fails: {error}"),
            Self::Changed(Some(field)) => write!(f, "its field `{field}` comes back changed"),
            Self::Changed(None) => f.write_str(
                "it comes back changed; look for `#[serde(skip)]`, NaN or look-alike untagged variants",
            ),
            Self::Panicked => f.write_str("its `Serialize`, `Deserialize`, `==` or `Debug` panics"),
        }
    }
}
