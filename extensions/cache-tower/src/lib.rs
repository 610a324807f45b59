//! A tower layer that keeps [cache-runtime](cache_runtime)'s promise for a whole axum or tonic
//! service: **once a response has left, no later request sees a value from before its writes**,
//! whatever holds the request's transactions.
//!
//! ```
//! use axum::{Router, routing::get};
//! use cache_tower::CacheLayer;
//!
//! let app: Router = Router::new()
//!     .route("/", get(async || "Hello"))
//!     .layer(CacheLayer::new());
//! ```
//!
//! Put it outside any layer that commits a transaction. In axum that is after it, and in tonic's
//! `Server::builder()` and tower's `ServiceBuilder` it is before it.
//!
//! Each request runs as in [`Cache::request`], and so does its response's body if that is streamed.
//! A `GET` whose `If-None-Match` names the `ETag` of its response gets a 304, unless the body is streamed.
//!
//! With the default feature `axum`, `CachedResponse` caches a whole response as its bytes.

mod body;
#[cfg(feature = "axum")]
mod cached;
mod conditional;
#[cfg(feature = "axum")]
mod stored;

use std::task::{Context, Poll};

pub use body::ResponseBody;
use cache_runtime::Cache;
use cache_runtime::transaction::Request;
#[cfg(feature = "axum")]
pub use cached::CachedResponse;
use conditional::Known;
use futures_util::future::BoxFuture;
use http::Response;
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

/// Runs each request in a request scope.
#[derive(Clone, Debug, Default)]
pub struct CacheLayer {
    cache: Option<Cache>,
}

impl CacheLayer {
    /// A layer whose requests use the process's default cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// A layer whose requests use this cache. That gives each test's server a cache of its own.
    ///
    /// ```
    /// use cache_runtime::testing::TestCache;
    ///
    /// let cache = TestCache::new();
    /// let app: axum::Router = axum::Router::new().layer(cache_tower::CacheLayer::with(&cache));
    /// ```
    pub fn with(cache: &Cache) -> Self {
        let cache = Some(cache.clone());
        Self { cache }
    }
}

impl<S> Layer<S> for CacheLayer {
    type Service = CacheService<S>;

    fn layer(&self, inner: S) -> CacheService<S> {
        let cache = self.cache.clone();
        CacheService { inner, cache }
    }
}

/// The service that [`CacheLayer`] makes.
#[derive(Clone, Debug)]
pub struct CacheService<S> {
    inner: S,
    cache: Option<Cache>,
}

impl<S, In, Out> Service<http::Request<In>> for CacheService<S>
where
    S: Service<http::Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    In: Send + 'static,
    Out: Body + Send,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, incoming: http::Request<In>) -> Self::Future {
        // Only the original has been found ready, so the clone is the one that stays behind.
        let clone = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, clone);
        let cache = self.cache.clone();
        let known = Known::of(&incoming);
        Box::pin(async move {
            let mut request = Request::begin(cache.unwrap_or_else(Cache::current)).await;
            let result = request.enclose(async move { inner.call(incoming).await });
            let result = result.await;
            let is_streamed = |response: &Response<Out>| {
                !response.body().is_end_stream() && response.body().size_hint().exact().is_none()
            };
            let rest = if result.as_ref().is_ok_and(is_streamed) {
                request.evict().await;
                Some(request)
            } else {
                request.end().await;
                None
            };
            let (mut head, body) = result?.into_parts();
            let is_unchanged = rest.is_none() && known.answer(&mut head);
            let body = ResponseBody::new((!is_unchanged).then_some(body), rest);
            Ok(Response::from_parts(head, body))
        })
    }
}
