//! The shapes of call sites in public code that uses `cached`, `moka` or `memoize`.
//!
//! Each has only `cluster`, `ttl` and `skip`, and its types have only the traits that they had there.
//! Two more shapes were in the sample and do not compile: a value that holds an `Rc`, and an argument
//! with only `Hash` and `Eq` whose type borrows, such as `&Uri<&str>`.

#![allow(dead_code, unused_variables, reason = "the bodies are stand-ins")]

use std::collections::HashMap;
use std::error::Error;
use std::hash::{Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};
use cache_runtime::{Cache, Cluster, cacheable};
use chrono::{DateTime, Utc};
use regex::Regex;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{run, runs};

/// Makes a test of each function. `$call` is made twice with `$n` at 1, and runs the body once. If it
/// names `$n`, then a call with 2 runs the body again.
macro_rules! sites {
    ($($name:ident { $($item:item)* } |$n:pat_param| $call:expr;)*) => {$(
        #[tokio::test]
        async fn $name() {
            $($item)*
            let before = runs();
            let loads_after = async |$n: u64| {
                let _ = $call;
                runs() - before
            };
            let loads = async { [loads_after(1).await, loads_after(1).await, loads_after(2).await] };
            let is_keyed = stringify!($n) != "_";
            assert_eq!(Cache::memory().scope(loads).await, [1, 1, 1 + u64::from(is_keyed)]);
        }
    )*};
}

/// A connection pool or an HTTP client.
#[derive(Clone)]
struct Client;

#[derive(Clone, Default)]
struct Opaque(u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Row(u64);

#[derive(Clone, Default, Deserialize)]
struct Parsed(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Id(u64);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Name(String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Scale {
    Linear,
    Log,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Config {
    realm: String,
    retries: u64,
}

#[derive(Cluster)]
struct Owner(u64);

fn scale(n: u64) -> Scale {
    [Scale::Linear, Scale::Log][n as usize - 1]
}

fn config(retries: u64) -> Config {
    let realm = String::new();
    Config { realm, retries }
}

/// Counts a run, and returns any value.
fn load<T: Default>() -> T {
    run();
    T::default()
}

sites! {
    sync_two_borrowed_strings {
        #[cacheable(cluster = none, ttl = "1h")]
        fn read(file: &str, folder: &str) -> io::Result<Row> { Ok(load()) }
    } |n| read(&n.to_string(), "data");

    sync_client_for_an_optional_token {
        #[cacheable(cluster = none, ttl = "1h")]
        fn client(token: Option<String>) -> io::Result<Opaque> { Ok(load()) }
    } |n| client(Some(n.to_string()));

    sync_hashable_enum_and_floats_in_the_value {
        #[cacheable(cluster = none, ttl = "1h")]
        fn axis(scale: Scale, rate: u32, _labels: u32) -> Vec<(f32, String)> { load() }
    } |n| axis(scale(n), 1, 1);

    sync_page_from_a_shared_list {
        #[cacheable(cluster = none, ttl = "1h")]
        fn page(posts: Arc<Vec<Name>>) -> Result<Html<String>, (StatusCode, String)> { Ok(Html(load())) }
    } |n| page(Arc::new(vec![Name(n.to_string())]));

    under_instrument {
        #[tracing::instrument]
        #[cacheable(cluster = none, ttl = "1h")]
        async fn albums(artist: i32) -> Vec<Row> { load() }
    } |n| albums(n as i32).await;

    a_future_that_is_not_send {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn verify(token: String) -> bool {
            let client = Rc::new(token);
            tokio::task::yield_now().await;
            drop(client);
            load()
        }
    } |n| verify(n.to_string()).await;

    a_json_value_or_a_message {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn fetch(path: String) -> Result<serde_json::Value, String> { Ok(run().into()) }
    } |n| fetch(n.to_string()).await;

    a_unit_error {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn relay(url: String) -> Result<Opaque, ()> { Ok(load()) }
    } |n| relay(n.to_string()).await;

    a_hashable_newtype_that_the_body_consumes {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn feed(channel: Name, host: String) -> io::Result<Opaque> {
            drop((channel, host));
            Ok(load())
        }
    } |n| feed(Name(n.to_string()), String::new()).await;

    an_anyhow_result {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn document(url: String) -> anyhow::Result<Row> { Ok(load()) }
    } |n| document(n.to_string()).await;

    no_arguments {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn online() -> io::Result<Vec<Opaque>> { Ok(load()) }
    } |_| online().await;

    only_a_database_client {
        #[cacheable(cluster = none, ttl = "1h", skip(db))]
        async fn top(db: &Client) -> io::Result<Vec<(String, i64)>> { Ok(load()) }
    } |_| top(&Client).await;

    a_rendered_page {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn page() -> Html<String> { Html(load()) }
    } |_| page().await;

    trait_objects_in_the_value {
        trait Model: Send + Sync {}
        #[cacheable(cluster = none, ttl = "1h")]
        async fn models() -> anyhow::Result<Vec<Arc<dyn Model>>> { Ok(load()) }
    } |_| models().await;

    a_hashable_enum_and_a_result_alias {
        type Res<T> = Result<T, io::Error>;
        #[cacheable(cluster = none, ttl = "1h")]
        async fn coverage(scale: Scale, name: String) -> Res<u64> { Ok(load()) }
    } |n| coverage(scale(n), String::new()).await;

    only_a_generic_client {
        struct Api<T>(T);
        #[cacheable(cluster = none, ttl = "1h", skip(api))]
        async fn demos(api: &Api<Row>) -> io::Result<Vec<(String, String)>> { Ok(load()) }
    } |_| demos(&Api(Row(1))).await;

    sync_recursion_with_early_returns {
        #[cacheable(cluster = none, ttl = "1h")]
        fn count(seed: u64, depth: u16) -> u128 {
            if depth == 0 {
                return run().into();
            }
            count(seed, depth - 1) + count(seed, depth - 1)
        }
    } |n| count(n, 40);

    sync_recursion_on_signed_numbers {
        #[cacheable(cluster = none, ttl = "1h")]
        fn ways(k: isize, n: isize) -> usize {
            if k <= 0 { run() as usize } else { ways(k - 1, n) + ways(k - 1, n) }
        }
    } |n| ways(9, n as isize);

    sync_url {
        #[cacheable(cluster = none, ttl = "1h", skip(workspace))]
        fn names(file: Url, workspace: &Client) -> Vec<String> { load() }
    } |n| names(format!("file:///{n}").parse().unwrap(), &Client);

    sync_option {
        #[cacheable(cluster = none, ttl = "1h")]
        fn is_secure(device: String) -> Option<bool> { Some(load()) }
    } |n| is_secure(n.to_string());

    sync_regex_in_a_tuple {
        #[cacheable(cluster = none, ttl = "1h")]
        fn digits() -> (Regex, HashMap<String, usize>) { (Regex::new("a").unwrap(), load()) }
    } |_| digits();

    a_key_set_by_url {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn keys(url: &str) -> Result<Row, Arc<io::Error>> { Ok(load()) }
    } |n| keys(&n.to_string()).await;

    an_arc_of_a_value_that_is_not_clone {
        #[derive(Default, Serialize)]
        struct Stats(u64);
        #[cacheable(cluster = none, ttl = "1h", skip(db))]
        async fn stats(db: &Client) -> io::Result<Arc<Stats>> { Ok(load()) }
    } |_| stats(&Client).await;

    a_method_with_a_borrowed_id {
        struct Resolver;
        impl Resolver {
            #[cacheable(cluster = none, ttl = "1h", skip(self))]
            async fn resolve(&self, name: &Name) -> io::Result<Opaque> { Ok(load()) }
        }
    } |n| Resolver.resolve(&Name(n.to_string())).await;

    an_async_trait_method {
        #[async_trait::async_trait]
        trait Trips { async fn index(&self) -> io::Result<Opaque>; }
        struct Live;
        #[async_trait::async_trait]
        impl Trips for Live {
            #[cacheable(cluster = none, ttl = "1h", skip(self))]
            async fn index(&self) -> io::Result<Opaque> { Ok(load()) }
        }
    } |_| Live.index().await;

    sync_method_keyed_by_a_field {
        struct Table { id: u64 }
        impl Table {
            #[cacheable(cluster = Owner(self.id), ttl = "1h", skip(self))]
            fn block(&self, index: usize) -> anyhow::Result<Arc<Opaque>> { Ok(load()) }
        }
    } |n| Table { id: n }.block(0);

    sync_text_and_a_slice {
        #[cacheable(cluster = none, ttl = "1h")]
        fn compile(filter: &str, names: &[String]) -> anyhow::Result<Arc<Opaque>> { Ok(load()) }
    } |n| compile(".", &[n.to_string()]);

    a_method_with_two_id_newtypes {
        struct Access;
        impl Access {
            #[cacheable(cluster = none, ttl = "1h", skip(self))]
            async fn rights(&self, user: Id, room: Id) -> io::Result<Opaque> { Ok(load()) }
        }
    } |n| Access.rights(Id(1), Id(n)).await;

    an_instant_in_the_value {
        #[derive(Clone)]
        struct Member(Instant);
        #[cacheable(cluster = none, ttl = "1h", skip(bot))]
        async fn member(bot: &Arc<Client>, group: i64, user: i64) -> Result<Member, String> {
            run();
            Ok(Member(Instant::now()))
        }
    } |n| member(&Arc::new(Client), 1, n as i64).await;

    a_resource_by_configs_and_a_tuple {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn open(id: Name, store: Config, relay: (Id, Name)) -> anyhow::Result<Opaque> { Ok(load()) }
    } |n| open(Name("a".into()), config(1), (Id(n), Name("b".into()))).await;

    a_config_by_value {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn check(config: Config, token: String) -> Result<bool, String> { Ok(load()) }
    } |n| check(config(n), String::new()).await;

    sync_long_array_by_a_hand_written_hash {
        #[derive(Clone, Copy, PartialEq, Eq)]
        struct Colour(u64);
        impl Hash for Colour {
            fn hash<H: Hasher>(&self, state: &mut H) { state.write_u64(self.0) }
        }
        #[cacheable(cluster = none, ttl = "1h")]
        fn palette(colour: Colour) -> [u64; 256] { [run(); 256] }
    } |n| palette(Colour(n));

    sync_tuple_argument {
        #[cacheable(cluster = none, ttl = "1h")]
        fn distances(size: (usize, usize)) -> Opaque { load() }
    } |n| distances((1, n as usize));

    a_map_argument {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn read(_path: String, _options: HashMap<String, String>) -> Vec<u8> { load() }
    } |n| read(String::new(), [(n.to_string(), String::new())].into()).await;

    a_boxed_error {
        #[cacheable(cluster = none, ttl = "1h", skip(http))]
        async fn charts(http: &Client, user: String) -> Result<Row, Box<dyn Error>> { Ok(load()) }
    } |n| charts(&Client, n.to_string()).await;

    a_mutable_repository {
        struct Repository;
        #[cacheable(cluster = none, ttl = "1h", skip(repository))]
        async fn tagged(repository: &mut Repository, tag: &str) -> anyhow::Result<Vec<Row>> { Ok(load()) }
    } |n| tagged(&mut Repository, &n.to_string()).await;

    sync_any_path_and_a_mutable_model {
        struct Session;
        #[cacheable(cluster = none, ttl = "1h", skip(session))]
        fn quality(path: impl AsRef<Path>, session: &mut Session) -> anyhow::Result<Opaque> { Ok(load()) }
    } |n| quality(n.to_string(), &mut Session);

    several_skipped_arguments {
        #[cacheable(cluster = none, ttl = "1h", skip(vault, seed))]
        async fn key(_id: &str, vault: &Client, seed: Option<Vec<u8>>) -> anyhow::Result<Opaque> { Ok(load()) }
    } |n| key(&n.to_string(), &Client, None).await;

    sync_derived_key {
        #[cacheable(cluster = none, ttl = "1h")]
        fn derive(secret: &str, pepper: &str, version: u8) -> [u8; 32] { load() }
    } |n| derive("a", "b", n as u8);

    a_borrowed_option_of_an_enum {
        #[cacheable(cluster = none, ttl = "1h", skip(db))]
        async fn prices(db: Arc<Client>, symbol: &str, scale: &Option<Scale>) -> Vec<Row> { load() }
    } |n| prices(Arc::new(Client), "a", &Some(scale(n))).await;

    keyed_by_a_method_of_a_skipped_argument {
        struct Server(u64);
        impl Server { fn user(&self) -> u64 { self.0 } }
        #[cacheable(cluster = Owner(server.user()), ttl = "1h", skip(server))]
        async fn catalogs(server: Arc<Server>) -> io::Result<Vec<Row>> { Ok(load()) }
    } |n| catalogs(Arc::new(Server(n))).await;

    a_value_with_only_deserialize {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn rules() -> io::Result<Parsed> { Ok(load()) }
    } |_| rules().await;

    a_handler_with_a_status_and_json {
        #[cacheable(cluster = none, ttl = "1h", skip(state))]
        async fn quote(State(state): State<Client>) -> (StatusCode, Json<Row>) { (StatusCode::OK, Json(load())) }
    } |_| quote(State(Client)).await;

    a_handler_with_impl_into_response {
        #[cacheable(cluster = none, ttl = "1h", skip(state))]
        async fn quote(State(state): State<Client>) -> impl IntoResponse { (StatusCode::OK, Json(Row(run()))) }
    } |_| quote(State(Client)).await;

    a_handler_with_borrowed_state {
        #[cacheable(cluster = none, ttl = "1h", skip(config, log))]
        async fn board(config: &State<Config>, log: &State<std::sync::Mutex<Row>>) -> Result<Opaque, (u16, String)> { Ok(load()) }
    } |_| board(&State(config(1)), &State(Row(1).into())).await;

    a_shared_map_of_opaque_values {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn keys(issuer: &str) -> Arc<HashMap<String, Opaque>> { load() }
    } |n| keys(&n.to_string()).await;

    an_argument_that_the_body_shadows {
        #[cacheable(cluster = none, ttl = "1h", skip(client))]
        async fn host(client: &Client, name: &str) -> anyhow::Result<String> {
            let name = name.to_owned();
            Ok(load())
        }
    } |n| host(&Client, &n.to_string()).await;

    sync_paths {
        #[cacheable(cluster = none, ttl = "1h")]
        fn folders() -> anyhow::Result<Vec<PathBuf>> { Ok(load()) }
    } |_| folders();

    sync_borrowed_times {
        #[cacheable(cluster = none, ttl = "1h")]
        fn days(start: &DateTime<Utc>, end: &DateTime<Utc>) -> Row { load() }
    } |n| days(&DateTime::UNIX_EPOCH, &DateTime::from_timestamp_nanos(n as i64));

    sync_keyed_by_a_given_hash {
        #[cacheable(cluster = none, ttl = "1h", skip(query, schema))]
        fn parse(query: &Opaque, schema: &Opaque, _hash: u64) -> Result<Opaque, Vec<Opaque>> { Ok(load()) }
    } |n| parse(&Opaque(1), &Opaque(1), n);

    a_hash_that_covers_less_than_equality {
        #[derive(Clone, PartialEq, Eq)]
        struct Plugin { id: u64, exports: u64 }
        impl Hash for Plugin {
            fn hash<H: Hasher>(&self, state: &mut H) { self.id.hash(state) }
        }
        #[cacheable(cluster = none, ttl = "1h")]
        async fn hook(plugin: Plugin, scale: Scale, payload: Vec<u8>) -> io::Result<Vec<u8>> { Ok(load()) }
    } |n| hook(Plugin { id: 1, exports: n }, Scale::Log, Vec::new()).await;

    an_id_newtype_in_and_out {
        #[inline]
        #[cacheable(cluster = none, ttl = "1h")]
        async fn children(parent: Id) -> anyhow::Result<Vec<Id>> { Ok(load()) }
    } |n| children(Id(n)).await;

    sync_number {
        #[cacheable(cluster = none, ttl = "1h")]
        fn address() -> io::Result<usize> { Ok(load()) }
    } |_| address();

    a_path_and_a_value_that_serializes_in_part {
        #[derive(Clone, Default, Serialize)]
        struct Block { html: String, #[serde(skip_serializing)] notes: String }
        #[cacheable(cluster = none, ttl = "1h")]
        async fn render(text: &str, hash: u64, folder: &Path) -> anyhow::Result<Block> { Ok(load()) }
    } |n| render("a", n, Path::new("/")).await;

    a_shared_connection {
        #[derive(Default)]
        struct Remote(std::sync::Mutex<u64>);
        #[cacheable(cluster = none, ttl = "1h")]
        async fn connect(address: String) -> io::Result<Arc<Remote>> { Ok(load()) }
    } |n| connect(n.to_string()).await;
}
