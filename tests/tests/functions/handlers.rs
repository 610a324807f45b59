//! Handlers of axum and methods of tonic.

use std::convert::Infallible;

use axum::body::{Body, to_bytes};
use axum::extract::Path;
use axum::http::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH, SET_COOKIE};
use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Json, Router};
use cache_runtime::testing::TestCache;
use cache_runtime::{Cache, cacheable};
use cache_tests::Redis;
use cache_tower::{CacheLayer, CachedResponse};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use tower::ServiceExt;

use crate::{Project, run, runs, two_processes};

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn version(id: u64) -> u64 {
    run()
}

#[cacheable(cluster = none, ttl = "1h")]
async fn page(Path(id): Path<u64>) -> Result<impl IntoResponse, StatusCode> {
    #[derive(Serialize)]
    struct View([u64; 2]);

    (id > 0).then_some(()).ok_or(StatusCode::NOT_FOUND)?;
    Ok(Json(View([version(id).await, run()])))
}

async fn send(cache: &Cache, method: Method, known: &[&str]) -> (StatusCode, HeaderMap, String) {
    let app = Router::new().route("/{id}", any(page));
    let request = Request::builder().method(method).uri("/1");
    let request = (known.iter()).fold(request, |request, tags| {
        request.header(IF_NONE_MATCH, *tags)
    });
    let request = request.body(Body::empty()).unwrap();
    let response = app.layer(CacheLayer::with(cache)).oneshot(request).await;
    read(response.unwrap()).await
}

async fn read(response: impl IntoResponse) -> (StatusCode, HeaderMap, String) {
    let (head, body) = response.into_response().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    (
        head.status,
        head.headers,
        String::from_utf8(body.into()).unwrap(),
    )
}

#[tokio::test]
async fn a_client_gets_304_until_a_write_that_the_page_depends_on() {
    let cache = TestCache::new();
    let first = send(&cache, Method::GET, &[]).await;
    assert_eq!((first.0, &*first.2), (StatusCode::OK, "[1,2]"));
    assert_eq!(first.1[CONTENT_TYPE], "application/json");
    let tag = first.1[ETAG].to_str().unwrap();
    let listed = format!("\"other\" , {}", &tag[2..]);
    for known in [&[tag][..], &["*"], &[&listed], &["\"other\"", tag]] {
        let (status, headers, body) = send(&cache, Method::GET, known).await;
        assert_eq!((status, &*body), (StatusCode::NOT_MODIFIED, ""));
        assert_eq!(
            headers,
            HeaderMap::from_iter([(ETAG, first.1[ETAG].clone())])
        );
    }
    assert_eq!(send(&cache, Method::GET, &["\"other\"", ""]).await, first);
    assert_eq!(send(&cache, Method::POST, &[tag]).await, first);
    cache.evict(Project(1)).await.unwrap();
    let (status, _, body) = send(&cache, Method::GET, &[tag]).await;
    assert_eq!((status, &*body), (StatusCode::OK, "[3,4]"));
}

fn private(kind: u8) -> Response {
    let text = run().to_string();
    match kind {
        0 => (StatusCode::NOT_FOUND, text).into_response(),
        1 => (StatusCode::BAD_GATEWAY, text).into_response(),
        2 => ([(SET_COOKIE, "session=1")], text).into_response(),
        3 => (Extension(1), text).into_response(),
        4 => (StatusCode::PARTIAL_CONTENT, text).into_response(),
        5 => (StatusCode::NOT_MODIFIED, text).into_response(),
        6 => ([("cache-control", "max-age=0, No-Store")], text).into_response(),
        _ => Body::from_stream(stream::iter([Ok::<_, Infallible>(text)])).into_response(),
    }
}

#[tokio::test]
async fn errors_cookies_extensions_and_streams_reach_only_their_own_caller() {
    #[cacheable(cluster = none, ttl = "1h", weight = |_| 1)]
    async fn weighed(kind: u8) -> impl IntoResponse {
        tokio::task::yield_now().await;
        private(kind)
    }
    #[cacheable(cluster = none, ttl = "1h")]
    async fn from_a_task(kind: u8) -> CachedResponse {
        tokio::spawn(CachedResponse::new(private(kind)))
            .await
            .unwrap()
    }

    let cache = TestCache::new().enter();
    for kind in 0..8 {
        let (status, headers, _) = read(private(kind)).await;
        let before = runs();
        let (a, b) = tokio::join!(weighed(kind), weighed(kind));
        let (c, d) = tokio::join!(from_a_task(kind), from_a_task(kind));
        let all = [read(a).await, read(b).await, read(c).await, read(d).await];
        for (run, response) in (before + 1..).zip(all) {
            assert_eq!(response, (status, headers.clone(), run.to_string()));
        }
    }
    assert_eq!(cache.stats().entries, 0);
}

#[tokio::test]
async fn a_tuple_with_an_error_status_or_a_cookie_is_not_stored() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn reply(status: u16, name: &'static str) -> (StatusCode, HeaderMap, Json<u64>) {
        let mut headers = HeaderMap::new();
        headers.insert(name, 1.into());
        (status.try_into().unwrap(), headers, Json(run()))
    }

    let _cache = TestCache::new().enter();
    for (status, name, is_stored) in [
        (201, "age", true),
        (500, "age", false),
        (200, "set-cookie", false),
    ] {
        let (first, second) = (reply(status, name).await, reply(status, name).await);
        assert_eq!(first.2.0 == second.2.0, is_stored, "{status} {name}");
    }
}

#[tokio::test]
async fn no_shape_of_response_passes_a_cookie_on() {
    #[derive(Clone, Debug)]
    struct Session;
    #[derive(Clone)]
    struct Secret;

    macro_rules! assert_stored {
        ($is_stored:literal, $output:ty, $value:expr) => {{
            #[cacheable(cluster = none, ttl = "1h")]
            async fn handler() -> $output {
                run();
                $value
            }
            let before = runs();
            let _ = (handler().await, handler().await);
            assert_eq!(runs() - before == 1, $is_stored, stringify!($output));
        }};
    }
    fn cookie() -> HeaderMap {
        HeaderMap::from_iter([(SET_COOKIE, 1.into())])
    }
    type Pairs = Option<[(&'static str, u16); 1]>;
    const OK: StatusCode = StatusCode::OK;

    let _cache = TestCache::new().enter();
    assert_stored!(false, (StatusCode, HeaderMap), (OK, cookie()));
    assert_stored!(
        false,
        (HeaderMap, StatusCode),
        (HeaderMap::new(), StatusCode::GONE)
    );
    assert_stored!(
        false,
        (Pairs, &'static str),
        (Some([("set-cookie", 1)]), "")
    );
    assert_stored!(false, (Session, Json<u8>), (Session, Json(1)));
    assert_stored!(false, (StatusCode, Secret, u8), (OK, Secret, 1));
    assert_stored!(false, Response<String>, Response::new(String::new()));
    assert_stored!(true, (StatusCode, HeaderMap), (OK, HeaderMap::new()));
    assert_stored!(true, (StatusCode, Json<&'static str>), (OK, Json("cookie")));
    assert_stored!(true, (StatusCode, Json<Secret>), (OK, Json(Secret)));
    assert_stored!(true, (Session, Secret, u8), (Session, Secret, 1));
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reply(u64);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Query(u64);

#[async_trait::async_trait]
trait Rpc {
    async fn get(&self, request: tonic::Request<Query>) -> tonic::Result<tonic::Response<u64>>;
}

#[async_trait::async_trait]
impl Rpc for () {
    #[cacheable(cluster = none, ttl = "1h", skip(self, request), key(request.get_ref()))]
    async fn get(&self, request: tonic::Request<Query>) -> tonic::Result<tonic::Response<u64>> {
        let mut response = tonic::Response::new(run());
        if request.into_inner().0 == 0 {
            response.metadata_mut().insert("token", 1.into());
        }
        Ok(response)
    }
}

#[tokio::test]
async fn a_tonic_method_is_cached_unless_its_response_has_metadata() {
    let _cache = TestCache::new().enter();
    for (query, run) in [(1, 1), (2, 2), (1, 1), (0, 3), (0, 4)] {
        let response = ().get(tonic::Request::new(Query(query))).await.unwrap();
        assert_eq!(*response.get_ref(), run);
        assert_eq!(response.metadata().is_empty(), query > 0);
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn pages_and_json_values_are_shared_through_redis() {
    #[cacheable(cluster = none, ttl = "1h", shared)]
    async fn json() -> Result<Json<Reply>, StatusCode> {
        Ok(Json(Reply(run())))
    }

    let redis = Redis::start();
    let [one, other] = two_processes(&redis).await;
    let first = send(&one, Method::GET, &[]).await;
    assert_eq!(send(&other, Method::GET, &[]).await, first);
    for cache in [&one, &other] {
        assert_eq!(cache.scope(json()).await.unwrap().0, Reply(3));
    }
    one.evict(Project(1)).await.unwrap();
    assert_eq!(send(&other, Method::GET, &[]).await.2, "[4,5]");
}
