//! Answering `If-None-Match` with 304 Not Modified.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::response::Parts;
use http::{HeaderValue, Method, Request, StatusCode};

/// The entity tags of the copies that a client already has.
pub(crate) struct Known(Vec<HeaderValue>);

impl Known {
    pub fn of<B>(request: &Request<B>) -> Self {
        Self(match *request.method() {
            Method::GET | Method::HEAD => {
                let lists = request.headers().get_all(IF_NONE_MATCH);
                lists.iter().cloned().collect()
            }
            _ => Vec::new(),
        })
    }

    /// Makes this the head of a 304, if the client has the response's body. Returns whether it did.
    pub fn answer(&self, head: &mut Parts) -> bool {
        let is_known = !self.0.is_empty()
            && head.status == StatusCode::OK
            && (head.headers.get(ETAG)).is_some_and(|tag| self.has(tag.as_bytes()));
        if is_known {
            head.status = StatusCode::NOT_MODIFIED;
            head.headers.remove(CONTENT_LENGTH);
            head.headers.remove(CONTENT_TYPE);
        }
        is_known
    }

    /// Compares weakly, as RFC 9110 asks. A tag with a comma in it never matches, which only costs a body.
    fn has(&self, tag: &[u8]) -> bool {
        let mut known =
            (self.0.iter()).flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
        known.any(|known| opaque(known) == b"*" || opaque(known) == opaque(tag))
    }
}

fn opaque(tag: &[u8]) -> &[u8] {
    let tag = tag.trim_ascii();
    tag.strip_prefix(b"W/").unwrap_or(tag)
}
