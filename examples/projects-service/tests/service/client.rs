//! An instance in a process of its own, and a client for it.

use std::time::Duration;

use axum::Router;
use cache_runtime::Cache;
use cache_tests::{PATIENCE, Process, Role};
use serde_json::Value;
use tokio::net::TcpListener;
use ureq::{Agent, http};

#[derive(Debug)]
pub struct Request {
    pub user: u8,
    pub method: &'static str,
    pub path: String,
    pub body: Value,
}

impl Request {
    pub fn new(method: &'static str, path: impl Into<String>, body: Value) -> Self {
        Self {
            user: 1,
            method,
            path: path.into(),
            body,
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new("GET", path, Value::Null)
    }
}

pub struct Client {
    agent: Agent,
    pub address: String,
}

impl Client {
    fn new(address: String) -> Self {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None);
        // With a limit on the whole request, ureq would start a thread for each to resolve its host.
        let agent = config.timeout_recv_response(Some(PATIENCE)).build().into();
        Self { agent, address }
    }

    /// A client of the same instance, with connections of its own.
    pub fn another(&self) -> Self {
        Self::new(self.address.clone())
    }

    /// The response's status and body.
    pub fn send(&self, request: &Request) -> (u16, String) {
        let head = http::Request::builder()
            .method(request.method)
            .uri(format!("http://{}{}", self.address, request.path))
            .header("x-user", request.user.to_string())
            .header("content-type", "application/json");
        let response = match &request.body {
            Value::Null => self.agent.run(head.body(()).unwrap()),
            body => self.agent.run(head.body(body.to_string()).unwrap()),
        };
        let mut response = response.unwrap_or_else(|error| panic!("{request:?}: {error}"));
        let body = response.body_mut().read_to_string().unwrap();
        (response.status().as_u16(), body)
    }

    /// The sum of a metric's series.
    pub fn metric(&self, name: &str) -> f64 {
        let (_, text) = self.send(&Request::get("/metrics"));
        let series = text.lines().filter(|line| line.starts_with(name));
        series
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn set_up(database: &str) {
    projects_service::set_up(database).await.unwrap();
}

/// Runs the calling test or program again in a child, which must call [`be_an_instance`].
pub fn start(role: &str, database: &str, redis: Option<&str>) -> (Process, Client) {
    let mut process = Process::spawn(role);
    process.send(database);
    let address = process.ask(redis.unwrap_or_default());
    (process, Client::new(address))
}

#[tokio::main(worker_threads = 2)]
pub async fn be_an_instance(role: Role, wrap: fn(Router) -> Router) {
    let (database, redis) = (role.receive().unwrap(), role.receive().unwrap());
    let cache = if redis.is_empty() {
        Cache::disabled()
    } else {
        let mut builder = Cache::builder().namespace("projects").redis(redis);
        if cfg!(test) {
            // On a busy machine, the default could turn a pause into an outage.
            builder = builder.timeout(Duration::from_secs(10));
        }
        builder.connect().await.unwrap()
    };
    let app = wrap(projects_service::start(&database, cache).await.unwrap());
    listen(&role, app).await;
}

/// Serves on a free port, and tells the parent its address.
pub async fn listen(role: &Role, app: Router) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    role.send(listener.local_addr().unwrap());
    projects_service::serve(listener, app, std::future::pending())
        .await
        .unwrap();
}
