//! How the program ends: its exit codes, its last message, and the signals that stop it.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use cache_runtime::Error;
use clap::error::ErrorKind;

pub const CODES: &str = "Exit codes: 0 done, 1 failed, 2 wrong usage.";
const USAGE: u8 = 2;

/// A mistake in the command line.
pub fn usage(message: impl Display) -> anyhow::Error {
    clap::Error::raw(ErrorKind::InvalidValue, message).into()
}

/// Prints why the program ends, and chooses its exit code.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(error) = error.downcast_ref::<clap::Error>() {
        if !error.use_stderr() {
            // The help or the version, whose reader may have left.
            let _ = error.print();
            return ExitCode::SUCCESS;
        }
        eprintln!("{}", without_passwords(error.to_string().trim_end()));
        return ExitCode::from(USAGE);
    }
    // As in `cachectl .. | head`.
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", without_passwords(&with_causes(error)));
    match error.downcast_ref() {
        Some(Error::InvalidUrl(_) | Error::InvalidNamespace(_) | Error::InvalidTag { .. }) => {
            ExitCode::from(USAGE)
        }
        _ => ExitCode::FAILURE,
    }
}

/// Some errors quote their cause, and it should be said once.
fn with_causes(error: &anyhow::Error) -> String {
    let causes = error.chain().skip(1).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| {
        match text.contains(&cause) {
            true => text,
            false => format!("{text}: {cause}"),
        }
    })
}

/// A URL in the wrong place on the command line is quoted back, so cut what can hold a password.
fn without_passwords(message: &str) -> String {
    let clean = |line: &str| {
        let mut line = line.to_owned();
        if let (Some(scheme), Some(at)) = (line.find("://"), line.rfind('@'))
            && scheme < at
        {
            line.replace_range(scheme + "://".len()..at, "***");
        }
        if let Some((before, _)) = line.split_once("password=") {
            line = format!("{before}password=***");
        }
        line
    };
    message.lines().map(clean).collect::<Vec<_>>().join("\n")
}

/// Ends when the program is asked to stop, by Ctrl-C or SIGTERM.
pub async fn interrupted() -> io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            result = tokio::signal::ctrl_c() => result,
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}
