//! A throwaway PgBouncer.

use std::net::{Ipv4Addr, TcpStream};

use nix::sys::signal::Signal;

use crate::child::Child;
use crate::postgres::Home;
use crate::{Database, Port, Postgres};

/// A PgBouncer in transaction mode, which hands each transaction the next of its connections.
pub struct PgBouncer {
    _child: Child,
    _home: Home,
    port: Port,
    server_port: u16,
}

impl PgBouncer {
    /// Starts one in front of `postgres`, with more settings such as `"max_prepared_statements=0"`.
    pub fn start(postgres: &Postgres, settings: &[&str]) -> Self {
        let program = std::env::var_os("CACHE_TEST_PGBOUNCER")
            .expect("this test needs PgBouncer 1.21 or later, which scripts/test did not provide");
        let (home, port, server_port) = (Home::new(), Port::reserve(), postgres.port());
        let configuration = format!(
            "[databases]\n* = host=127.0.0.1 port={server_port} user=postgres\n\
             [pgbouncer]\nlisten_addr=127.0.0.1\nlisten_port={}\nunix_socket_dir=\nauth_type=any\n\
             pool_mode=transaction\nserver_round_robin=1\n{}\n",
            port.number(),
            settings.join("\n")
        );
        std::fs::write(home.directory.join("pgbouncer.ini"), configuration).expect("a file");
        let mut command = home.command(program);
        command.arg("pgbouncer.ini");
        let listens = |_| TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).is_ok();
        let log = home.directory.join("log");
        Self {
            _child: Child::serve(&mut command, Signal::SIGKILL, &log, listens),
            _home: home,
            port,
            server_port,
        }
    }

    /// The URL that leads to `database` through this pooler.
    pub fn url(&self, database: &Database) -> String {
        let [server, pooler] =
            [self.server_port, self.port.number()].map(|port| format!(":{port}/"));
        database.url().replace(&server, &pooler)
    }
}
