//! The workload's routes with a cache written by hand, at its fastest. It keeps finished responses, a
//! write deletes exactly those that it changes, and there is no permission check and no outbox.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderValue, StatusCode, Uri, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use cache_runtime::Cache;
use cache_tests::Role;
use projects_service::domain::{Name, Paging, labels, models, predictions, projects, workspace};
use projects_service::{Id, Result};
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::sync::OnceCell;

use crate::client;

/// One instance of the recipe: cache-aside on Redis, where a hit is one `GET`.
#[tokio::main(worker_threads = 2)]
pub async fn be_the_recipe(role: Role) {
    let (database, redis) = (role.receive().unwrap(), role.receive().unwrap());
    let address: redis::ConnectionInfo = redis.parse().unwrap();
    let address = address.set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let client = redis::Client::open(address).unwrap();
    let redis = client.get_multiplexed_async_connection_with_config(&config);
    Cache::disabled().install().unwrap();
    serve(&role, &database, Store::Redis(redis.await.unwrap())).await;
}

/// Both instances of the ceiling, a cache that costs nothing. Each has a runtime and a pool of its own,
/// but they share a process and a map. So a page is loaded once after each write, and nothing is sent.
pub fn be_the_ceiling(role: Role) {
    #[tokio::main(worker_threads = 2)]
    async fn instance(role: &Role, database: &str, pages: Arc<Pages>) {
        serve(role, database, Store::Map(pages)).await;
    }
    let (database, pages) = (role.receive().unwrap(), Arc::<Pages>::default());
    Cache::disabled().install().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| instance(&role, &database, pages.clone()));
        }
    });
}

type Pages = Mutex<HashMap<String, Arc<OnceCell<Bytes>>>>;

enum Store {
    Redis(MultiplexedConnection),
    Map(Arc<Pages>),
}

struct App {
    db: PgPool,
    store: Store,
}

type Shared = State<&'static App>;

impl App {
    async fn page(&self, uri: Uri, load: impl Future<Output = Result<impl Serialize>>) -> Response {
        let key = uri.path();
        let load = async { Bytes::from(serde_json::to_vec(&load.await.unwrap()).unwrap()) };
        let body = match &self.store {
            Store::Redis(redis) => {
                let mut redis = redis.clone();
                match redis.get::<_, Option<Vec<u8>>>(key).await.unwrap() {
                    Some(body) => body.into(),
                    None => {
                        let body = load.await;
                        let () = redis.set_ex(key, &body[..], 600).await.unwrap();
                        body
                    }
                }
            }
            Store::Map(pages) => {
                let page = pages.lock().unwrap().entry(key.into()).or_default().clone();
                page.get_or_init(|| load).await.clone()
            }
        };
        (
            [(CONTENT_TYPE, HeaderValue::from_static("application/json"))],
            body,
        )
            .into_response()
    }

    async fn delete(&self, keys: &[String]) -> StatusCode {
        match &self.store {
            Store::Redis(redis) => redis.clone().del(keys).await.unwrap(),
            Store::Map(pages) => {
                for key in keys {
                    pages.lock().unwrap().remove(key);
                }
            }
        }
        StatusCode::NO_CONTENT
    }
}

async fn serve(role: &Role, database: &str, store: Store) {
    /// A handler that takes these ids from its path, and answers with that read of the domain.
    macro_rules! read {
        ($($ids:pat)? => $read:path $(, $argument:expr)*) => {
            get(move |State(app): Shared, uri: Uri $(, Path($ids): Path<_>)?| {
                app.page(uri, async move { $read(&app.db $(, $argument)*).await })
            })
        };
    }
    let paging = Paging::default();
    // A nested router would take the start off the path, which is the key.
    let project = |rest| format!("/projects/{{project}}{rest}");
    let model = |rest| format!("/projects/{{project}}/models/{{id}}{rest}");
    let routes = Router::new()
        .route("/workspace", read!(=> workspace::tree))
        .route(
            "/groups/{group}/projects",
            read!(id => projects::list, id, &Default::default(), paging),
        )
        .route(
            &project(""),
            read!(id => projects::detail, id).patch(rename),
        )
        .route(&project("/statistics"), read!(id => labels::statistics, id))
        .route(&project("/progress"), read!(id => models::progress, id))
        .route(
            &project("/label-sets/{id}"),
            read!((project, id) => labels::detail, project, id),
        )
        .route(&project("/label-items/{id}"), put(edit_label_item))
        .route(
            &project("/models"),
            read!(id => models::list, id, &Default::default(), paging),
        )
        .route(
            &model("/inputs"),
            read!((project, id) => models::inputs, project, id),
        )
        .route(
            &model("/evaluation"),
            read!((project, id) => predictions::evaluation, project, id),
        )
        .route(
            &model("/predictions"),
            read!((project, id) => predictions::list, project, id, &Default::default(), paging),
        );
    let db = PgPool::connect(database).await.unwrap();
    let app: &App = Box::leak(Box::new(App { db, store }));
    client::listen(role, routes.with_state(app)).await;
}

#[derive(Deserialize)]
struct NewName {
    name: Name,
}

async fn rename(State(app): Shared, Path(id): Path<Id>, Json(new): Json<NewName>) -> StatusCode {
    let mut tx = app.db.begin().await.unwrap();
    let renamed = projects::rename(&mut tx, id, new.name).await.unwrap();
    tx.commit().await.unwrap();
    let mut keys = vec![
        format!("/projects/{id}"),
        format!("/groups/{}/projects", renamed.group),
    ];
    keys.extend(renamed.is_pinned.then(|| "/workspace".into()));
    app.delete(&keys).await
}

async fn edit_label_item(
    State(app): Shared,
    Path((project, item)): Path<(Id, Id)>,
    Json(edit): Json<labels::Edit>,
) -> StatusCode {
    let mut tx = app.db.begin().await.unwrap();
    let edited = labels::edit_item(&mut tx, project, item, edit).await;
    tx.commit().await.unwrap();
    // In the workloads' data, a label set has the id of the one model that trains on it.
    let id = edited.unwrap().label_set;
    let keys = [
        format!("/projects/{project}/label-sets/{id}"),
        format!("/projects/{project}/models/{id}/inputs"),
        format!("/projects/{project}/statistics"),
    ];
    app.delete(&keys).await
}
