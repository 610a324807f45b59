//! A response that is cached as its bytes.

use std::sync::{Arc, Mutex};

use axum_core::body::Body;
use axum_core::response::{IntoResponse, Response};
use bytes::Bytes;
use cache_runtime::extension::keep_private;
use http::header::{CACHE_CONTROL, ETAG, SET_COOKIE};
use http::{Extensions, HeaderMap, HeaderValue, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;

/// The longest body that is read into memory. It is the cache's default `max_value_size`.
const MAX_BODY: u64 = 16 << 20;

/// A finished response, for a `#[cacheable]` handler to return. A hit serializes nothing, and shares the
/// body's bytes. `#[cacheable]` makes one of an `impl IntoResponse` by itself.
///
/// It has an `ETag`, so that [`CacheLayer`](crate::CacheLayer) can answer `If-None-Match` with 304.
///
/// A response goes only to its own caller, and is not stored, if it has an error status, 206 or 304, a
/// `Set-Cookie` header, `Cache-Control: no-store`, extensions, or a body of unknown length or over 16 MiB.
/// `Vary` is not read, so any request header that the page depends on must be in the key.
///
/// ```
/// use axum::{Json, extract::Path};
/// use cache_runtime::{Cluster, cacheable};
/// use cache_tower::CachedResponse;
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// #[cacheable(cluster = Project(id), ttl = "5m")]
/// async fn name(id: u64) -> String {
///     format!("project {id}")
/// }
///
/// // The page inherits the cluster of `name`, so evicting the project evicts it.
/// #[cacheable(cluster = none, ttl = "5m")]
/// async fn page(Path(id): Path<u64>) -> CachedResponse {
///     CachedResponse::new(Json([name(id).await])).await
/// }
/// ```
#[derive(Clone, Debug)]
pub struct CachedResponse(pub(crate) Arc<Content>);

#[derive(Debug)]
pub(crate) enum Content {
    Storable(Page),
    Private(Page, Extensions),
    /// A response whose body has not been read. Only one clone can send it.
    Streamed(Mutex<Option<Response>>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Page {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl CachedResponse {
    /// Reads a response's body. If that fails, the result has the status 500.
    pub fn new(response: impl IntoResponse) -> impl Future<Output = Self> + Send + 'static {
        let response = response.into_response();
        async move {
            let content = Content::read(response).await;
            if !matches!(content, Content::Storable(_)) {
                keep_private();
            }
            Self(Arc::new(content))
        }
    }
}

impl Content {
    async fn read(response: Response) -> Self {
        let length = response.body().size_hint().exact();
        if length.is_none_or(|length| length > MAX_BODY) {
            return Self::Streamed(Mutex::new(Some(response)));
        }
        let (head, body) = response.into_parts();
        let Ok(body) = body.collect().await else {
            return Self::Private(Page::failed(), head.extensions);
        };
        let mut page = Page {
            status: head.status,
            headers: head.headers,
            // A copy, which has no spare capacity.
            body: Bytes::copy_from_slice(&body.to_bytes()),
        };
        let is_storable = matches!(page.status.as_u16(), 200..=205 | 207..=303 | 305..=399)
            && !says_no_store(&page.headers)
            && !page.headers.contains_key(SET_COOKIE)
            && head.extensions.is_empty();
        if !is_storable {
            return Self::Private(page, head.extensions);
        }
        if page.status == StatusCode::OK {
            page.headers.entry(ETAG).or_insert_with(|| etag(&page.body));
        }
        Self::Storable(page)
    }
}

fn says_no_store(headers: &HeaderMap) -> bool {
    let values = headers.get_all(CACHE_CONTROL).iter();
    let mut directives = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    directives.any(|directive| directive.trim_ascii().eq_ignore_ascii_case(b"no-store"))
}

/// The tag is weak, because a layer further out may compress the body.
fn etag(body: &[u8]) -> HeaderValue {
    let tag = format!("W/\"{:032x}\"", xxhash_rust::xxh3::xxh3_128(body));
    HeaderValue::try_from(tag).expect("hexadecimal digits are a header's value")
}

impl Page {
    fn failed() -> Self {
        Self {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            headers: HeaderMap::new(),
            body: Bytes::new(),
        }
    }

    fn response(&self) -> Response {
        let mut response = Response::new(Body::from(self.body.clone()));
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers.clone();
        response
    }
}

impl IntoResponse for CachedResponse {
    fn into_response(self) -> Response {
        match &*self.0 {
            Content::Storable(page) => page.response(),
            Content::Private(page, extensions) => {
                (extensions.clone(), page.response()).into_response()
            }
            Content::Streamed(response) => {
                let response = response.lock().ok().and_then(|mut unsent| unsent.take());
                response.unwrap_or_else(|| Page::failed().response())
            }
        }
    }
}

/// A response that is not stored equals only its own clones.
impl PartialEq for CachedResponse {
    fn eq(&self, other: &Self) -> bool {
        match (&*self.0, &*other.0) {
            (Content::Storable(one), Content::Storable(other)) => one == other,
            _ => Arc::ptr_eq(&self.0, &other.0),
        }
    }
}
