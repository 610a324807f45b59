//! Other processes that run the test's own code.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::child::Child;
use crate::{PATIENCE, eventually_blocking};

const ROLE: &str = "CACHE_TEST_ROLE";
/// Sets what a role says apart from what the test runner prints.
const MARK: &str = "<role> ";

/// A copy of this test binary that runs one test, in which [`Role::current`] is `Some`.
///
/// ```no_run
/// use cache_tests::{Process, Role};
///
/// #[test]
/// fn the_child_answers() {
///     if let Some(role) = Role::current() {
///         while let Some(line) = role.receive() {
///             role.send(line.to_uppercase());
///         }
///         return;
///     }
///     assert_eq!(Process::spawn("shouter").ask("hello"), "HELLO");
/// }
/// ```
pub struct Process {
    child: Child,
    lines: Receiver<String>,
    role: String,
}

impl Process {
    /// Runs the calling test again in a child. Call it from the test's own thread,
    /// whose name is the test's.
    pub fn spawn(role: &str) -> Self {
        let thread = std::thread::current();
        Self::spawn_test(thread.name().expect("the test's own thread"), role)
    }

    /// Runs the test with this full name (`module::function`) in a child.
    pub fn spawn_test(test: &str, role: &str) -> Self {
        assert!(
            Role::current().is_none(),
            "a child reached the parent's part of the test"
        );
        let mut command = Command::new(std::env::current_exe().expect("the test binary"));
        command.args([test, "--exact", "--include-ignored", "--nocapture"]);
        Self::start(command, role)
    }

    /// Runs another program, in which [`Role::current`] is `Some`.
    pub fn spawn_program(program: &Path, role: &str) -> Self {
        Self::start(Command::new(program), role)
    }

    fn start(mut command: Command, role: &str) -> Self {
        command.env(ROLE, role);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = Child::spawn(&mut command, Signal::SIGKILL);
        let output = BufReader::new(child.process.stdout.take().expect("a pipe"));
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                match line.split_once(MARK) {
                    Some((_, said)) => drop(sender.send(said.to_owned())),
                    None => println!("{line}"),
                }
            }
        });
        Self {
            child,
            lines,
            role: role.into(),
        }
    }

    /// Sends a line to the child.
    pub fn send(&mut self, line: impl std::fmt::Display) {
        let input = self
            .child
            .process
            .stdin
            .as_mut()
            .expect("the child's input is closed");
        input
            .write_all(format!("{line}\n").as_bytes())
            .expect("the child has ended");
    }

    /// The child's next line. Panics if none comes.
    #[track_caller]
    pub fn receive(&mut self) -> String {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => panic!("the process `{}` is silent", self.role),
            Err(RecvTimeoutError::Disconnected) => panic!("the process `{}` has ended", self.role),
        }
    }

    /// The child's next line, unless it ends first or takes longer than `limit`.
    pub fn receive_within(&mut self, limit: Duration) -> Option<String> {
        self.lines.recv_timeout(limit).ok()
    }

    /// Sends a line and returns the next one from the child.
    #[track_caller]
    pub fn ask(&mut self, line: impl std::fmt::Display) -> String {
        self.send(line);
        self.receive()
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.process.id()
    }

    /// Freezes the child with SIGSTOP.
    pub fn pause(&self) {
        self.child.pause();
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&self) {
        self.child.resume();
    }

    /// Ends the child with SIGKILL. What it had sent can still be received.
    pub fn kill(&mut self) {
        self.child.end();
    }

    /// Closes the child's input and waits for it to end.
    pub fn finish(&mut self) -> ExitStatus {
        self.child.process.stdin = None;
        eventually_blocking("the child ends", || self.child.status().is_some());
        self.child.status().expect("it has ended")
    }
}

/// The child's side of a [`Process`].
#[derive(Clone)]
pub struct Role {
    /// What the parent passed to [`Process::spawn`].
    pub name: String,
}

impl Role {
    /// `Some` in a child, and `None` in the test itself.
    pub fn current() -> Option<Self> {
        std::env::var(ROLE).ok().map(|name| Self { name })
    }

    /// Blocks for the parent's next line. `None` once the parent has finished.
    pub fn receive(&self) -> Option<String> {
        std::io::stdin().lines().next()?.ok()
    }

    /// Sends a line to the parent.
    pub fn send(&self, line: impl std::fmt::Display) {
        println!("{MARK}{line}");
    }
}
