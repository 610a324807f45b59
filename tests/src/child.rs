//! Child processes and directories that never outlive the test process.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::eventually_blocking;

/// A shell that cleans up if this process dies first, however it dies: its input then closes.
struct Watchdog(process::Child);

impl Watchdog {
    fn new(cleanup: &str, argument: impl AsRef<std::ffi::OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("read line; {cleanup}"), "watchdog"])
            .arg(argument);
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // Out of reach of the Ctrl-C that ends the tests.
        Self(spawn(shell.process_group(0)))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn spawn(command: &mut Command) -> process::Child {
    command.spawn().unwrap_or_else(|error| {
        let program = command.get_program();
        panic!("cannot run {program:?}: {error}. scripts/test installs what the tests need")
    })
}

/// Runs a program to its end and returns what it printed.
pub(crate) fn run(command: &mut Command) -> String {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let output = spawn(command)
        .wait_with_output()
        .expect("the program's output");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {complaint}");
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

pub(crate) struct Directory {
    directory: tempfile::TempDir,
    _watchdog: Watchdog,
}

impl Directory {
    pub(crate) fn new() -> Self {
        let directory = tempfile::TempDir::with_prefix("cache-test-").expect("a directory");
        // The pause lets the server that writes here die first.
        let _watchdog = Watchdog::new(r#"sleep 1; rm -rf -- "$1""#, directory.path());
        Self {
            directory,
            _watchdog,
        }
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }
}

pub(crate) struct Child {
    pub(crate) process: process::Child,
    /// The signal that ends it.
    fatal: Signal,
    /// Gone once the process is, since its id may then be given to another.
    watchdog: Option<Watchdog>,
}

impl Child {
    pub(crate) fn spawn(command: &mut Command, fatal: Signal) -> Self {
        let process = spawn(command);
        let cleanup = format!(r#"kill -{} "$1""#, fatal as i32);
        let watchdog = Some(Watchdog::new(&cleanup, process.id().to_string()));
        Self {
            process,
            fatal,
            watchdog,
        }
    }

    /// Starts a server and waits until it is `ready`. If it exits instead, panics with its log.
    pub(crate) fn serve(
        command: &mut Command,
        fatal: Signal,
        log: &Path,
        mut ready: impl FnMut(u32) -> bool,
    ) -> Self {
        let file = || {
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(log)
                .expect("a log")
        };
        let mut child = Self::spawn(
            command.stdin(Stdio::null()).stdout(file()).stderr(file()),
            fatal,
        );
        eventually_blocking(&format!("{command:?} is ready"), || {
            if let Some(status) = child.status() {
                let log = std::fs::read_to_string(log).unwrap_or_default();
                panic!("{command:?} ended with {status}:\n{log}");
            }
            ready(child.process.id())
        });
        child
    }

    pub(crate) fn status(&mut self) -> Option<ExitStatus> {
        let status = self.process.try_wait().expect("the child's status")?;
        self.watchdog = None;
        Some(status)
    }

    /// Returns once every thread has stopped.
    pub(crate) fn pause(&self) {
        self.signal(Signal::SIGSTOP);
        let status = waitpid(self.pid(), Some(WaitPidFlag::WUNTRACED));
        assert!(
            matches!(status, Ok(WaitStatus::Stopped(..))),
            "not stopped: {status:?}"
        );
    }

    pub(crate) fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Returns once the process is gone.
    pub(crate) fn end(&mut self) {
        if self.watchdog.take().is_some() && matches!(self.process.try_wait(), Ok(None)) {
            let _ = kill(self.pid(), self.fatal);
            let _ = self.process.wait();
        }
    }

    fn signal(&self, signal: Signal) {
        assert!(self.watchdog.is_some(), "the process has ended");
        kill(self.pid(), signal).expect("a signal to our own child");
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
    }
}
