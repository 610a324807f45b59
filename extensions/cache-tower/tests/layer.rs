//! The layer on axum and tonic, with a transaction that nothing shows.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use cache_runtime::testing::TestCache;
use cache_runtime::{Cache, Cluster, cacheable, evicts};
use cache_tower::CacheLayer;
use futures_util::stream;
use http::Request;
use http_body_util::BodyExt;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};
use tower::ServiceExt;

#[derive(Cluster)]
struct Stock;

#[derive(Clone, Default)]
struct Row(Arc<AtomicU64>);

impl Row {
    #[cacheable(cluster = Stock, ttl = "1h", skip(self))]
    async fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    #[evicts(Stock)]
    async fn update(&self) {}

    /// Commits, just after another request has cached the old value.
    async fn commit(&self) {
        let (cache, row) = (Cache::current(), self.clone());
        let read = tokio::spawn(async move { cache.scope(row.get()).await });
        read.await.unwrap();
        self.0.fetch_add(1, SeqCst);
    }
}

async fn call(app: Router, cache: &Cache) -> Body {
    let app = app.layer(CacheLayer::with(cache));
    let response = app.oneshot(Request::new(Body::empty())).await.unwrap();
    response.into_body()
}

#[tokio::test]
async fn a_commit_in_an_inner_layer_shows_when_the_response_leaves() {
    let (cache, row) = (TestCache::new(), Row::default());
    let (writer, committer) = (row.clone(), row.clone());
    let commit = axum::middleware::map_response(move |response: axum::response::Response| {
        let row = committer.clone();
        async move {
            row.commit().await;
            response
        }
    });
    let app = Router::new().route("/", get(async move || writer.update().await));
    let _body = call(app.layer(commit), &cache).await;
    assert_eq!(cache.scope(row.get()).await, 1);
}

#[tokio::test]
async fn a_streamed_response_evicts_before_its_head_and_again_before_its_end() {
    let (cache, row) = (TestCache::new(), Row::default());
    let writer = row.clone();
    let handler = async move || {
        writer.update().await;
        writer.commit().await;
        Body::from_stream(stream::once(async move {
            writer.update().await;
            writer.commit().await;
            Ok::<_, Infallible>("done")
        }))
    };
    let body = call(Router::new().route("/", get(handler)), &cache).await;
    assert_eq!(cache.scope(row.get()).await, 1);
    assert_eq!(body.collect().await.unwrap().to_bytes(), "done");
    assert_eq!(cache.scope(row.get()).await, 2);
}

#[tokio::test]
async fn each_server_has_the_cache_of_its_layer_and_reads_evict_nothing() {
    for value in 0..2 {
        let (cache, row) = (TestCache::new(), Row(Arc::new(value.into())));
        let app = Router::new().route("/", get(async move || row.get().await.to_string()));
        for _ in 0..2 {
            let body = call(app.clone(), &cache).await.collect().await.unwrap();
            assert_eq!(body.to_bytes(), value.to_string());
        }
        cache.assert_hits("get", 1);
        assert_eq!(cache.stats().evictions, 0);
    }
}

#[tokio::test]
async fn a_tonic_server_takes_the_layer_and_its_commit_shows_with_the_trailers() {
    let (cache, row) = (TestCache::new(), Row::default());
    let writer = row.clone();
    let method = async move || {
        writer.update().await;
        let frames = stream::once(async move {
            writer.commit().await;
            let trailers = [("grpc-status".parse().unwrap(), 0.into())];
            Ok::<_, Infallible>(http_body::Frame::<axum::body::Bytes>::trailers(
                trailers.into_iter().collect(),
            ))
        });
        Body::new(http_body_util::StreamBody::new(frames))
    };
    let routes = Router::new().route("/shop.Stock/Add", axum::routing::post(method));
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let mut server = Server::builder().layer(CacheLayer::with(&cache));
    tokio::spawn(
        server
            .add_routes(routes.into())
            .serve_with_incoming(incoming),
    );

    let channel = Endpoint::new(url).unwrap().connect().await.unwrap();
    let request = Request::post("/shop.Stock/Add").body(tonic::body::Body::empty());
    let response = channel.oneshot(request.unwrap()).await.unwrap();
    let body = response.into_body().collect().await.unwrap();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
    assert_eq!(cache.scope(row.get()).await, 1);
}

#[tokio::test]
async fn a_commit_through_a_known_transaction_shows_while_its_stream_goes_on() {
    #[evicts(Stock, in_transaction = true)]
    async fn update_in_transaction() {}

    let (cache, row) = (TestCache::new(), Row::default());
    let writer = row.clone();
    let handler = async move || {
        Body::from_stream(stream::once(async move {
            update_in_transaction().await;
            writer.commit().await;
            Ok::<_, Infallible>("the first reply")
        }))
    };
    let mut body = call(Router::new().route("/", get(handler)), &cache).await;
    body.frame().await.unwrap().unwrap();
    assert_eq!(cache.scope(row.get()).await, 1);
}
