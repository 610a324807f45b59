//! How the program ends: its exit codes, its last message, and the signals that stop it.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use cache_runtime::Error;
use cache_runtime::admin::closest;
use clap::error::ErrorKind;

use crate::output::{note, quoted};

pub const CODES: &str = "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 no such namespace.";
const USAGE: u8 = 2;
const NO_NAMESPACE: u8 = 3;

/// A mistake in the command line.
pub fn usage(message: impl Display) -> anyhow::Error {
    clap::Error::raw(ErrorKind::InvalidValue, message).into()
}

/// A name that is not among the `known` ones.
pub fn unknown(what: &str, typed: &str, known: &[&str]) -> anyhow::Error {
    let hint = suggest(typed, known).unwrap_or_else(|| "the namespace has none".into());
    usage(format!("there is no {what} {}: {hint}", quoted(typed)))
}

/// Names what may have been meant, or else all that there is.
pub fn suggest(typed: &str, known: &[&str]) -> Option<String> {
    const MAX_SHOWN: usize = 20;
    if let Some(similar) = closest(typed, known.iter().copied()) {
        return Some(format!("did you mean {}?", quoted(similar)));
    }
    let shown = Vec::from_iter(known.iter().take(MAX_SHOWN).map(|name| quoted(name))).join(", ");
    match known.len() {
        0 => None,
        1 => Some(format!("there is only {shown}")),
        2..=MAX_SHOWN => Some(format!("there are {shown}")),
        _ => Some(format!("there are {shown} and more")),
    }
}

/// Prints why the program ends, and chooses its exit code.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(error) = error.downcast_ref::<clap::Error>() {
        if !error.use_stderr() {
            // The help or the version, whose reader may have left.
            let _ = error.print();
            return ExitCode::SUCCESS;
        }
        note(without_passwords(error.to_string().trim_end()));
        return ExitCode::from(USAGE);
    }
    // As in `cachectl .. | head`.
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    note(format!("error: {}", without_passwords(&with_causes(error))));
    match error.downcast_ref() {
        Some(
            Error::InvalidUrl(_)
            | Error::InvalidNamespace(_)
            | Error::InvalidTag { .. }
            | Error::InvalidSetting { .. },
        ) => ExitCode::from(USAGE),
        Some(Error::UnknownNamespace { .. }) => ExitCode::from(NO_NAMESPACE),
        _ => ExitCode::FAILURE,
    }
}

/// Some errors quote their cause, and it should be said once.
fn with_causes(error: &anyhow::Error) -> String {
    // The text of the runtime's errors is whole, and their source only classifies it.
    let whole = error.chain().position(|cause| cause.is::<Error>());
    let causes = error.chain().skip(1).take(whole.unwrap_or(usize::MAX));
    let causes = causes.map(ToString::to_string);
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
        for name in ["password=", "pass="] {
            if let Some((before, _)) = line.split_once(name) {
                line = format!("{before}{name}***");
            }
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
