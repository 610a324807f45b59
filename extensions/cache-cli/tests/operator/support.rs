//! A service to operate on, and the means to run `cachectl` against it.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver};

use cache_runtime::{Cache, Cluster, cacheable};
use cache_tests::{PATIENCE, Redis, eventually};

#[derive(Cluster)]
pub struct Project(pub u64);

#[derive(Cluster)]
pub struct Tenant(pub String);

/// Each load gives another number.
pub fn load() -> u64 {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    LOADS.fetch_add(1, Relaxed)
}

#[cacheable(cluster = Project(id), ttl = "1h", skip(cache), cache = cache)]
pub async fn detail(cache: &Cache, id: u64) -> u64 {
    load()
}

#[cacheable(cluster = Project(id), ttl = "1h", local, skip(cache), cache = cache)]
pub async fn in_memory(cache: &Cache, id: u64) -> u64 {
    load()
}

#[cacheable(cluster = (Project(id), Tenant(tenant.into())), ttl = "10m", skip(cache), cache = cache)]
pub async fn search(cache: &Cache, id: u64, tenant: &str, query: &str) -> String {
    format!("{query} {}", load())
}

#[cacheable(cluster = id.map(Project), ttl = "1h", skip(cache), cache = cache)]
pub async fn banner(cache: &Cache, id: Option<u64>) -> u64 {
    load()
}

#[cacheable(cluster = Tenant(name.into()), ttl = "1h", skip(cache), cache = cache)]
pub async fn plan(cache: &Cache, name: &str) -> u64 {
    load()
}

pub async fn service(url: &str, namespace: &str) -> Cache {
    let builder = Cache::builder().namespace(namespace).redis(url);
    builder.timeout(PATIENCE).connect().await.unwrap()
}

pub fn keys(redis: &Redis, pattern: &str) -> Vec<String> {
    let mut keys: Vec<String> = redis.query(&["KEYS", pattern]);
    keys.sort();
    keys
}

/// Entries are listed in their clusters a moment after they are stored.
pub async fn await_listed(redis: &Redis, cluster: &str, count: u64) {
    let set = format!("shop:set:1:{cluster}");
    let is_listed = || async { redis.query::<u64>(&["ZCARD", &set]) == count };
    eventually("the entries are listed", is_listed).await;
}

/// Waits until so many caches have answered the one census that is under way.
pub async fn await_census(redis: &Redis, caches: u64) {
    let answers = || match keys(redis, "shop:census:*").first() {
        Some(census) => redis.query(&["HLEN", census]),
        None => 0,
    };
    eventually("they have answered", || async { answers() == caches }).await;
}

/// A cache that is dropped stops answering a moment later.
pub async fn await_no_listener(redis: &Redis) {
    let channels = || redis.query::<Vec<String>>(&["PUBSUB", "CHANNELS"]);
    eventually("no cache listens", || async { channels().is_empty() }).await;
}

pub fn command(url: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cachectl"));
    command.env("REDIS_URL", url).env("CACHE_NAMESPACE", "shop");
    command.args(arguments);
    command
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn run(url: &str, arguments: &[&str]) -> Output {
    let output = command(url, arguments).output().unwrap();
    Output {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

/// What a command that must succeed prints.
#[track_caller]
pub fn cachectl(url: &str, arguments: &[&str]) -> String {
    let output = run(url, arguments);
    assert_eq!(output.code, 0, "{output:?}");
    output.out
}

#[track_caller]
pub fn as_json(url: &str, arguments: &[&str]) -> serde_json::Value {
    let output = cachectl(url, &[arguments, &["--json"]].concat());
    output.parse().unwrap()
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(words.contains(part), "no {part:?} in:\n{text}");
    }
}

/// A command that goes on running, and the lines of both its outputs.
pub struct Running {
    child: Child,
    lines: Receiver<String>,
}

impl Running {
    pub fn start(url: &str, arguments: &[&str]) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = command(url, arguments);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command.stdin(Stdio::null()).spawn().unwrap();
        let lines = lines_of(reader);
        Self { child, lines }
    }

    #[track_caller]
    pub fn line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).unwrap()
    }

    pub fn rest(self) -> String {
        Vec::from_iter(self.lines.iter()).join("\n")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn lines_of(reader: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    let mut read = BufReader::new(reader).lines().map_while(Result::ok);
    std::thread::spawn(move || read.try_for_each(|line| sender.send(line)));
    lines
}
