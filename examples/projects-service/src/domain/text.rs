//! Text from a request, checked as it is parsed.

use cache_runtime::CacheKey;
use serde::Deserialize;

/// One short line, trimmed.
#[derive(CacheKey, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Text(pub(super) String);

impl TryFrom<String> for Text {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        if text.chars().count() > 200 || text.contains(char::is_control) {
            return Err("expected one line of at most 200 characters");
        }
        Ok(Self(text.into()))
    }
}

/// [`Text`] that is not empty.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub(super) String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Text::try_from(text)? {
            Text(text) if text.is_empty() => Err("a name cannot be empty"),
            Text(text) => Ok(Self(text)),
        }
    }
}
