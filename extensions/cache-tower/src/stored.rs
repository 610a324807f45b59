//! The form in which a `CachedResponse` goes through Redis.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, StatusCode};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};

use crate::cached::{CachedResponse, Content, Page};

/// The cache stores no value that serializes as an `Err`. That keeps out a private response which was
/// made in another task, where `keep_private` did not reach the cached body.
type Stored<Name, Data> = Result<(u16, Vec<(Name, Data)>, Data), ()>;

impl Serialize for CachedResponse {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored: Stored<&str, &Bytes> = match &*self.0 {
            Content::Storable(page) => {
                let headers = (page.headers.iter())
                    .map(|(name, value)| (name.as_str(), Bytes::new(value.as_bytes())));
                Ok((
                    page.status.as_u16(),
                    headers.collect(),
                    Bytes::new(&page.body),
                ))
            }
            _ => Err(()),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CachedResponse {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Stored::<String, ByteBuf>::deserialize(deserializer)?;
        let page = stored.ok().and_then(|(status, headers, body)| {
            let mut page = Page {
                status: StatusCode::from_u16(status).ok()?,
                headers: http::HeaderMap::try_with_capacity(headers.len()).ok()?,
                body: body.into_vec().into(),
            };
            for (name, value) in headers {
                let name = HeaderName::try_from(name).ok()?;
                let value = HeaderValue::try_from(value.into_vec()).ok()?;
                page.headers.try_append(name, value).ok()?;
            }
            Some(page)
        });
        let page = page.ok_or_else(|| D::Error::custom("not a response that can be stored"))?;
        Ok(Self(Arc::new(Content::Storable(page))))
    }
}
