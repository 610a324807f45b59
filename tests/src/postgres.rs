//! A throwaway Postgres.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use nix::sys::signal::Signal;
use nix::unistd::{User, geteuid};

use crate::Port;
use crate::child::{Child, Directory, run};

const SETTINGS: [&str; 8] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "fsync=off",
    "wal_level=logical",
    "shared_buffers=32MB",
    "max_connections=200",
    "max_replication_slots=64",
    "max_wal_senders=64",
];

/// The directory of a server that refuses to run as root.
pub(crate) struct Home {
    pub directory: Directory,
    /// Who runs the server when the tests run as root.
    user: Option<User>,
}

impl Home {
    pub fn new() -> Self {
        let directory = Directory::new();
        let user = geteuid().is_root().then(|| {
            let user = User::from_name("nobody")
                .ok()
                .flatten()
                .expect("the user `nobody`");
            std::os::unix::fs::chown(directory.path(), Some(user.uid.as_raw()), None)
                .expect("chown");
            user
        });
        Self { directory, user }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.directory.path())
            .env("LC_ALL", "C");
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }
}

/// A Postgres server with `wal_level=logical`, whose user `postgres` needs no password.
pub struct Postgres {
    child: Option<Child>,
    home: Home,
    /// The directory of its programs. If it is empty, they are on PATH.
    programs: PathBuf,
    port: Port,
    settings: Vec<String>,
    databases: AtomicU32,
}

/// One database of a [`Postgres`].
pub struct Database {
    url: String,
}

impl Postgres {
    /// The one server that the tests of this process share, since starting one takes
    /// a second or two. Each test calls [`database`](Self::database) on it.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        &SHARED
    }

    /// As [`shared`](Self::shared), but Postgres 18 or later, whichever version is on PATH.
    pub fn shared_18() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(|| {
            let programs = std::env::var_os("CACHE_TEST_POSTGRES18")
                .expect("this test needs Postgres 18, which scripts/test did not provide");
            Postgres::from_programs(programs.into(), &[])
        });
        &SHARED
    }

    /// Starts a server for a test that will stop it.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Starts a server with other settings, such as `"wal_level=replica"`.
    pub fn with(settings: &[&str]) -> Self {
        Self::from_programs(PathBuf::new(), settings)
    }

    fn from_programs(programs: PathBuf, settings: &[&str]) -> Self {
        let mut postgres = Self {
            child: None,
            home: Home::new(),
            programs,
            port: Port::reserve(),
            settings: SETTINGS
                .iter()
                .chain(settings)
                .map(|&setting| setting.into())
                .collect(),
            databases: AtomicU32::new(0),
        };
        let options = "-D data -U postgres -A trust -E UTF8 --no-locale --no-sync";
        run(postgres.program("initdb").args(options.split(' ')));
        postgres.restart();
        postgres
    }

    fn program(&self, name: &str) -> Command {
        self.home.command(self.programs.join(name))
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The URL of its database `postgres`.
    pub fn url(&self) -> String {
        self.named("postgres").url
    }

    /// Creates an empty database. Replication slots are named server-wide, though.
    pub fn database(&self) -> Database {
        self.database_in("UTF8")
    }

    /// As [`database`](Self::database), in an encoding such as `SQL_ASCII`.
    pub fn database_in(&self, encoding: &str) -> Database {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.named("postgres").sql(&format!(
            "CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'"
        ));
        self.named(&name)
    }

    fn named(&self, name: &str) -> Database {
        Database {
            url: format!("postgres://postgres@127.0.0.1:{}/{name}", self.port()),
        }
    }

    /// Stops the server as a crash would. What was committed is kept.
    pub fn stop(&mut self) {
        self.child = None;
    }

    /// Stops the server if it runs, and starts it on the same port with the same data.
    pub fn restart(&mut self) {
        self.stop();
        let mut command = self.program("postgres");
        command.args(["-D", "data", "-p", &self.port().to_string()]);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        let ready = |pid| {
            let status = std::fs::read_to_string(self.home.directory.join("data/postmaster.pid"));
            status
                .is_ok_and(|text| text.starts_with(&format!("{pid}\n")) && text.contains("\nready"))
        };
        // SIGKILL would leave its workers and its shared memory behind.
        let log = self.home.directory.join("log");
        self.child = Some(Child::serve(&mut command, Signal::SIGQUIT, &log, ready));
    }
}

impl Database {
    /// Its URL.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Runs SQL that must succeed. Returns a line for each row, with `|` between columns.
    pub fn sql(&self, sql: &str) -> String {
        run(Command::new("psql").args(["-XAtq", "-d", &self.url, "-c", sql]))
    }
}
