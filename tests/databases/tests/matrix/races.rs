//! Writes that race reads, in transactions that commit or roll back.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Path;
use axum::http::Request;
use axum::routing::{get, put};
use cache_runtime::Cache;
use cache_tower::CacheLayer;
use tokio::task::JoinSet;
use tower::ServiceExt;

use crate::libraries::*;
use crate::{Library, Style, World, Write};

const WRITERS: i32 = 4;
/// The value of every write that is rolled back.
const UNCOMMITTED: i32 = -1;

/// The two instances of a service, and what their readers have seen.
struct Fleet {
    apps: std::sync::OnceLock<[Router; 2]>,
    /// For each row, the value of its last write that has returned.
    committed: Vec<AtomicI32>,
    /// The row that each writer is at.
    current: [AtomicI32; WRITERS as usize],
    stale: AtomicUsize,
    uncommitted: AtomicUsize,
}

impl Fleet {
    async fn send(&self, instance: i32, request: Request<Body>) -> String {
        let app = self.apps.get().unwrap()[instance as usize % 2].clone();
        let body = app.oneshot(request).await.unwrap().into_body();
        String::from_utf8(to_bytes(body, 100).await.unwrap().into()).unwrap()
    }

    async fn check(&self, instance: i32, id: i32) {
        let least = self.committed[id as usize].load(SeqCst);
        let request = Request::get(format!("/{id}")).body(Body::empty());
        let value: i32 = self.send(instance, request.unwrap()).await.parse().unwrap();
        (self.uncommitted).fetch_add((value == UNCOMMITTED).into(), SeqCst);
        self.stale
            .fetch_add((0..least).contains(&value).into(), SeqCst);
    }

    async fn check_both(self: Arc<Self>, id: i32) {
        tokio::join!(self.check(0, id), self.check(1, id));
    }
}

/// With `Style::Hidden` the layer alone keeps the promise, and otherwise the handles alone.
fn app<L: Library>(fleet: &Arc<Fleet>, db: L, cache: &Cache, style: Style) -> Router {
    let (fleet, reader, scope) = (fleet.clone(), db.clone(), cache.clone());
    let read = async move |Path(id)| scope.scope(reader.read(style, id)).await.to_string();
    let scope = cache.clone();
    let write = async move |Path((id, value))| {
        let write = Write {
            id,
            old: fleet.committed[id as usize].load(SeqCst),
            value,
            commits: value != UNCOMMITTED,
            // Other requests read between the eviction and the commit.
            before_end: Box::pin(async move {
                tokio::spawn(fleet.check_both(id)).await.unwrap();
            }),
        };
        scope.scope(db.write(style, write)).await;
    };
    let app = Router::new()
        .route("/{id}", get(read))
        .route("/{id}/{value}", put(write));
    match style {
        Style::Hidden => app.layer(CacheLayer::with(cache)),
        Style::Argument => app,
    }
}

async fn race<L: Library>(style: Style) {
    let writes = std::env::var("CACHE_TEST_WRITES").map_or(120, |count| count.parse().unwrap());
    // A handle alone keeps its row uncached for 30 s, so each row gets only two writes.
    let rows = writes / 2;
    let world = World::start(rows).await;
    let fleet = Arc::new(Fleet {
        apps: Default::default(),
        committed: (0..rows).map(|_| 0.into()).collect(),
        current: Default::default(),
        stale: 0.into(),
        uncommitted: 0.into(),
    });
    let url = world.database.url();
    let pools = [L::connect(&url).await, L::connect(&url).await];
    let apps = [0, 1].map(|i| app(&fleet, pools[i].clone(), &world.caches[i], style));
    fleet.apps.set(apps).unwrap();

    let (mut readers, mut writers) = (JoinSet::new(), JoinSet::new());
    for writer in 0..WRITERS {
        let (fleet, watcher) = (fleet.clone(), fleet.clone());
        readers.spawn(async move {
            loop {
                let id = watcher.current[writer as usize].load(SeqCst);
                watcher.check(writer + 1, id).await;
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
        });
        writers.spawn(async move {
            for id in (writer..rows).step_by(WRITERS as usize) {
                fleet.current[writer as usize].store(id, SeqCst);
                fleet.clone().check_both(id).await;
                for value in [[1, UNCOMMITTED], [UNCOMMITTED, 1], [1, 2]][id as usize % 3] {
                    let request = Request::put(format!("/{id}/{value}")).body(Body::empty());
                    fleet.send(writer, request.unwrap()).await;
                    fleet.committed[id as usize].fetch_max(value, SeqCst);
                    fleet.clone().check_both(id).await;
                }
            }
        });
    }
    writers.join_all().await;
    assert!(readers.try_join_next().is_none(), "a reader has failed");
    readers.shutdown().await;

    let (stale, uncommitted) = (fleet.stale.load(SeqCst), fleet.uncommitted.load(SeqCst));
    let hits: u64 = world.caches.iter().map(|c| c.stats().memory_hits).sum();
    println!("{writes} writes, {hits} hits, {stale} stale, {uncommitted} uncommitted");
    assert_eq!((stale, uncommitted), (0, 0));
    assert!(hits > 0, "nothing was cached");
    for cache in &world.caches {
        cache.shutdown().await.unwrap();
    }
}

macro_rules! matrix {
    ($($name:ident: $library:ident,)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs Postgres and Redis: run scripts/test"]
            async fn the_layer_alone_serves_nothing_stale_or_uncommitted() {
                race::<$library::Pool>(Style::Hidden).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs Postgres and Redis: run scripts/test"]
            async fn the_handles_alone_serve_nothing_stale_or_uncommitted() {
                race::<$library::Pool>(Style::Argument).await;
            }
        }
    )*};
}

matrix! {
    with_sqlx_08: on_sqlx_08,
    with_sqlx_09: on_sqlx_09,
    with_sea_orm_1: on_sea_orm_1,
    with_sea_orm_2: on_sea_orm_2,
    with_diesel_async: on_diesel,
    with_tokio_postgres: on_tokio_postgres,
}
