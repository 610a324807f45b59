//! A Prometheus server, and `promtool`.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::Port;
use crate::child::{Child, Directory, run};

/// A server that scrapes one target, and evaluates one file of rules, twice a second.
pub struct Prometheus {
    _child: Child,
    _directory: Directory,
    address: String,
    _port: Port,
}

impl Prometheus {
    /// Starts it, and waits until it answers queries.
    pub fn start(target: u16, rules: &Path) -> Self {
        let (directory, port) = (Directory::new(), Port::reserve());
        let config = format!(
            "global: {{scrape_interval: 500ms, evaluation_interval: 500ms}}\n\
             rule_files: [{rules:?}]\n\
             scrape_configs: [{{job_name: app, static_configs: [{{targets: ['127.0.0.1:{target}']}}]}}]\n"
        );
        std::fs::write(directory.join("prometheus.yml"), config).expect("a configuration file");
        let (address, log) = (
            format!("127.0.0.1:{}", port.number()),
            directory.join("log"),
        );
        let mut command = Command::new("prometheus");
        command.current_dir(directory.path());
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.args(["--web.listen-address", &address]);
        let is_ready = |_| {
            std::fs::read_to_string(&log).is_ok_and(|log| log.contains("ready to receive"))
                && TcpStream::connect(&address).is_ok()
        };
        Self {
            _child: Child::serve(&mut command, Signal::SIGKILL, &log, is_ready),
            _directory: directory,
            address,
            _port: port,
        }
    }

    /// One line for each series of the answer, as in `{job="app"} => 1 @[..]`.
    pub fn query(&self, query: &str) -> String {
        Self::promtool(&[
            "query",
            "instant",
            &format!("http://{}", self.address),
            query,
        ])
    }

    /// What `promtool` prints. Panics if it fails.
    pub fn promtool(arguments: &[&str]) -> String {
        run(Command::new("promtool").args(arguments))
    }
}
