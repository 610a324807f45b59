//! One Redis server.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;
use redis::{Connection, FromRedisValue, RedisResult, Value};

use crate::child::{Child, Directory, run};
use crate::{Certificates, PATIENCE, Port, eventually_blocking};

/// A Redis server that saves nothing by itself.
///
/// It is inspected over a Unix socket by a user of its own, `harness`, so its
/// methods work whatever a test does about passwords, ACLs and TLS.
pub struct Redis {
    child: Option<Child>,
    directory: Directory,
    port: Port,
    ca: Option<String>,
    is_sentinel: bool,
}

/// The contents of a server at one moment.
pub struct Snapshot(Vec<u8>);

impl Redis {
    /// Starts a server with the default settings.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Starts a server with more lines of `redis.conf`, such as `"requirepass secret"`.
    pub fn with(config: &[&str]) -> Self {
        Self::launch(config, None, false)
    }

    /// Starts a server whose port speaks TLS. With `"tls-auth-clients yes"`, it
    /// asks clients for a certificate.
    pub fn tls(certificates: &Certificates, config: &[&str]) -> Self {
        Self::launch(config, Some(certificates), false)
    }

    /// Starts a server under libfaketime, for [`set_clock`](Self::set_clock). Linux only.
    pub fn with_settable_clock() -> Self {
        let mut redis = Self::start();
        redis.set_clock(0);
        redis.restart();
        redis
    }

    /// Makes its wall clock jump to this many seconds ahead of the real one.
    pub fn set_clock(&self, ahead: i64) {
        // The server reads the file all the time, and must not find it half written.
        let draft = self.directory.join("clock.new");
        fs::write(&draft, format!("{ahead:+}\n")).expect("a file");
        fs::rename(draft, self.directory.join("clock")).expect("a file");
    }

    pub(crate) fn launch(config: &[&str], tls: Option<&Certificates>, is_sentinel: bool) -> Self {
        let (directory, port) = (Directory::new(), Port::reserve());
        let number = port.number();
        let listen = tls.map_or(format!("port {number}"), |tls| {
            let (ca, cert, key) = (tls.ca(), tls.cert(), tls.key());
            format!(
                "port 0\ntls-port {number}\ntls-ca-cert-file {ca:?}\ntls-cert-file {cert:?}\n\
                 tls-key-file {key:?}\ntls-auth-clients no\ntls-replication yes\ntls-cluster yes"
            )
        });
        let (socket, more) = (directory.join("socket"), config.join("\n"));
        let text = format!(
            "bind 127.0.0.1\n{listen}\nunixsocket {socket:?}\nsave \"\"\nrepl-diskless-sync no\n\
             user harness on >harness ~* &* +@all\n{more}\n"
        );
        fs::write(directory.join("redis.conf"), text).expect("a configuration file");
        let ca = tls.map(Certificates::ca);
        let mut redis = Self {
            child: None,
            directory,
            port,
            ca,
            is_sentinel,
        };
        redis.restart();
        redis
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Its URL, without a login. With TLS, the URL ends in `?ca=...`.
    pub fn url(&self) -> String {
        url(std::slice::from_ref(self), "", "")
    }

    /// Its URL with a login. An empty `user` goes with `requirepass`.
    pub fn url_as(&self, user: &str, password: &str) -> String {
        self.url()
            .replacen("://", &format!("://{user}:{password}@"), 1)
    }

    /// The URL of its Unix socket.
    pub fn unix_url(&self) -> String {
        format!("unix://{}", self.directory.join("socket").display())
    }

    /// Adds a user with ACL `rules` such as `"~* &* +@all"`, until the next restart.
    /// Returns that user's URL.
    pub fn add_user(&self, user: &str, password: &str, rules: &str) -> String {
        let secret = format!(">{password}");
        let mut command = vec!["ACL", "SETUSER", user, "on", &secret];
        command.extend(rules.split_whitespace());
        self.command(&command);
        self.url_as(user, password)
    }

    /// A new blocking connection with every permission.
    pub fn connection(&self) -> Connection {
        self.connect().expect("a connection to the test's Redis")
    }

    fn connect(&self) -> RedisResult<Connection> {
        let url = format!("{}?user=harness&pass=harness", self.unix_url());
        let connection = redis::Client::open(url)?.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    /// Waits until the results that calls have returned are stored, which releases their locks.
    pub fn await_stores(&self, namespace: &str) {
        let locks = || self.query::<Vec<String>>(&["KEYS", &format!("{namespace}:lock:*")]);
        crate::eventually_blocking("the entries are stored", || locks().is_empty());
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn command(&self, words: &[&str]) -> Value {
        self.query(words)
    }

    /// Runs a command that must succeed, and converts its reply.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        match redis::Cmd::new().arg(words).query(&mut self.connection()) {
            Ok(reply) => reply,
            Err(error) => panic!("{words:?} failed: {error}"),
        }
    }

    /// A field of `INFO`, such as `role` or `cmdstat_get`.
    pub fn info(&self, field: &str) -> Option<String> {
        self.query::<redis::InfoDict>(&["INFO", "everything"])
            .get(field)
    }

    /// The server's clock, in microseconds.
    pub fn micros(&self) -> u64 {
        let (seconds, micros): (u64, u64) = self.query(&["TIME"]);
        seconds * 1_000_000 + micros
    }

    /// Kills the server. Its port stays reserved.
    pub fn stop(&mut self) {
        self.child = None;
    }

    /// Kills the server if it runs, and starts it empty on the same port.
    pub fn restart(&mut self) {
        self.boot(None);
    }

    /// Saves what the server holds now.
    pub fn snapshot(&self) -> Snapshot {
        self.command(&["SAVE"]);
        Snapshot(fs::read(self.directory.join("dump.rdb")).expect("the snapshot"))
    }

    /// Kills the server if it runs, and starts it from `snapshot` on the same port.
    pub fn restart_from(&mut self, snapshot: &Snapshot) {
        self.boot(Some(snapshot));
    }

    fn boot(&mut self, snapshot: Option<&Snapshot>) {
        self.stop();
        let dump = self.directory.join("dump.rdb");
        match snapshot {
            Some(snapshot) => fs::write(dump, &snapshot.0).expect("the snapshot"),
            None => drop(fs::remove_file(dump)),
        }
        let program = std::env::var_os("CACHE_TEST_REDIS_SERVER");
        let mut command = Command::new(program.unwrap_or("redis-server".into()));
        command
            .arg(self.directory.join("redis.conf"))
            .current_dir(self.directory.path());
        command.args(self.is_sentinel.then_some("--sentinel"));
        let clock = self.directory.join("clock");
        if clock.exists() {
            let ask = ["-m", "-f", "+0", "printenv", "LD_PRELOAD"];
            let library = run(Command::new("faketime").args(ask));
            // With libc's allocator first: a shared jemalloc and libfaketime wait for each other.
            command
                .env("LD_PRELOAD", format!("{library}:libc.so.6"))
                .env("FAKETIME_TIMESTAMP_FILE", clock)
                .env("FAKETIME_NO_CACHE", "1")
                .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        }
        let ready = |_| {
            self.connect()
                .and_then(|mut to| redis::cmd("PING").exec(&mut to))
                .is_ok()
        };
        let log = self.directory.join("log");
        self.child = Some(Child::serve(&mut command, Signal::SIGKILL, &log, ready));
    }

    /// Freezes the server with SIGSTOP. Its connections stay open.
    pub fn pause(&self) {
        self.running().pause();
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self) {
        self.running().resume();
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.running().process.id()
    }

    fn running(&self) -> &Child {
        self.child.as_ref().expect("the server is stopped")
    }

    /// Starts a replica of this server, and waits until it has the data.
    pub fn replica(&self) -> Self {
        let replica = Self::start();
        replica.follow(self.port());
        replica
    }

    /// Becomes a replica of the server at `port`, and waits until it has the data.
    /// Given a [`Proxy`](crate::Proxy)'s port, it lags while the proxy is stalled.
    pub fn follow(&self, port: u16) {
        self.command(&["REPLICAOF", "127.0.0.1", &port.to_string()]);
        eventually_blocking("the replica is in sync", || {
            self.info("master_link_status").as_deref() == Some("up")
        });
    }

    /// Makes this replica a primary.
    pub fn promote(&self) {
        self.command(&["REPLICAOF", "NO", "ONE"]);
    }
}

/// A URL that lists all of `servers`.
pub(crate) fn url(servers: &[Redis], scheme_suffix: &str, path: &str) -> String {
    let hosts: Vec<_> = servers
        .iter()
        .map(|server| format!("127.0.0.1:{}", server.port()))
        .collect();
    let rest = format!("{scheme_suffix}://{}{path}", hosts.join(","));
    match &servers[0].ca {
        Some(ca) => format!("rediss{rest}?ca={ca}"),
        None => format!("redis{rest}"),
    }
}
