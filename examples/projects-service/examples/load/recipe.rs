//! Cache-aside by hand, at its fastest: a hit is one `GET` of the finished response, with no
//! decoding and no permission check, and a write deletes exactly the keys that it changes.
//! A miss or a write checks its permission in the database.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header::CONTENT_TYPE};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;

use crate::workload;

pub async fn around(app: Router, url: &str) -> Router {
    let address: redis::ConnectionInfo = url.parse().unwrap();
    let address = address.set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let client = redis::Client::open(address).unwrap();
    let redis = client.get_multiplexed_async_connection_with_config(&config);
    app.layer(from_fn_with_state(redis.await.unwrap(), answer))
}

async fn answer(
    State(mut redis): State<MultiplexedConnection>,
    request: Request,
    next: Next,
) -> Response {
    let key = request.uri().path().to_owned();
    if request.method() != Method::GET {
        let response = next.run(request).await;
        let subject = workload::subjects().find(|subject| subject.path == key);
        let () = redis.del(subject.unwrap().changes).await.unwrap();
        return response;
    }
    if let Some(body) = redis.get::<_, Option<Vec<u8>>>(&key).await.unwrap() {
        return ([(CONTENT_TYPE, "application/json")], body).into_response();
    }
    let (head, body) = next.run(request).await.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    if head.status == StatusCode::OK {
        let () = redis.set_ex(&key, &body[..], 600).await.unwrap();
    }
    Response::from_parts(head, Body::from(body))
}
