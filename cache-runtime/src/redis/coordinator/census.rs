//! A census: an operator publishes a question, and every process answers it from what it has counted.
//! So a process sends no figures while nobody asks.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::time::sleep;

use super::control::{Control, epoch_text};
use super::push::{parse_hex, parse_stamp};
use super::scripts;
use super::timeline::Bounds;
use crate::codec::{Binary, Codec};
use crate::observe::{FunctionReport, HotCounts, Observer, ReaderWait, Worker, WorkerState};
use crate::redis::connection::Effort;
use crate::validity::Stamp;

/// How often the record of a process's workers is written again, so that it says when they last ran.
const RECORD_PERIOD: Duration = Duration::from_secs(3600);
const RECORD_RETRY: Duration = Duration::from_secs(1);

/// It is published as `c<id, 16 hex digits><round> <question>`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Question {
    HotClusters,
    Functions,
    ReaderWaits,
    Workers,
    /// When the head reached this position.
    TimeOf(Stamp),
}

/// A process's answer. Only the field that was asked for is filled in.
#[derive(Default)]
pub(crate) struct Report {
    pub round: u64,
    pub hot_clusters: HotCounts,
    pub functions: Vec<FunctionReport>,
    /// By host.
    pub reader_waits: Vec<(String, ReaderWait)>,
    /// Role, name, the state's number and lag.
    pub workers: Vec<(String, String, usize, Duration)>,
    pub time: Option<Bounds>,
}

/// Encodes each struct as the tuple of its fields, which spares every user's build serde's derives.
macro_rules! as_tuples {
    ($($name:ident { $($field:ident),+ })*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                ($(&self.$field),+).serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Deserialize::deserialize(deserializer).map(|($($field),+)| Self { $($field),+ })
            }
        }
    )*};
}

as_tuples! {
    Report { round, hot_clusters, functions, reader_waits, workers, time }
    HotCounts { tables, is_partial }
    FunctionReport { path, kinds, unconditional, stays_in_process, warnings, counts }
    ReaderWait { evictions, time }
    Bounds { after, by }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HotClusters => f.write_str("hot"),
            Self::Functions => f.write_str("functions"),
            Self::ReaderWaits => f.write_str("waits"),
            Self::Workers => f.write_str("workers"),
            Self::TimeOf(stamp) => write!(f, "{}:{}", epoch_text(*stamp), stamp.position.0),
        }
    }
}

impl Question {
    fn parse(text: &str) -> Option<Self> {
        Some(match text {
            "hot" => Self::HotClusters,
            "functions" => Self::Functions,
            "waits" => Self::ReaderWaits,
            "workers" => Self::Workers,
            stamp => Self::TimeOf(parse_stamp(stamp)?),
        })
    }
}

/// Answers a message, given without its `c`. The report goes into a key, because on the channel every
/// process would get every other's.
pub(super) fn answer(control: &Arc<Control>, observer: &Observer, message: &str) -> Option<()> {
    let (id, rest) = message.split_at_checked(16)?;
    let (id, (round, question)) = (parse_hex(id)?, rest.split_once(' ')?);
    let mut report = Report {
        round: round.parse().ok()?,
        ..Report::default()
    };
    let mut workers = Vec::new();
    match Question::parse(question)? {
        Question::HotClusters => report.hot_clusters = observer.hot_clusters.report(id)?,
        Question::Functions => report.functions = FunctionReport::all(observer),
        Question::ReaderWaits => {
            let waits = observer.reader_waits.lock();
            let waits = waits.iter().map(|(host, wait)| (host.to_string(), *wait));
            report.reader_waits = waits.collect();
        }
        Question::Workers => {
            workers = observer.workers.list();
            let row = |w: &Worker| (w.role.clone(), w.name.clone(), w.state as usize, w.lag);
            report.workers = workers.iter().map(row).collect();
        }
        Question::TimeOf(stamp) => report.time = control.time_of(stamp),
    }
    let mut bytes = Vec::new();
    Binary::encode(&report, &mut bytes).ok()?;
    let control = control.clone();
    // The operator is told how many processes did not answer.
    tokio::spawn(async move { send(&control, &workers, Some((id, bytes))).await });
    Some(())
}

/// Records this process's workers when one starts, and when Redis may have lost the record. A process without any sends nothing.
pub(super) async fn record_workers(control: Arc<Control>, observer: Arc<Observer>) {
    let (mut pause, mut epoch) = (RECORD_PERIOD, control.epoch.subscribe());
    loop {
        tokio::select! {
            () = observer.workers.started.notified() => {}
            _ = epoch.changed() => {}
            () = sleep(pause) => {}
        }
        let workers = observer.workers.list();
        pause = match workers.is_empty() || send(&control, &workers, None).await {
            true => RECORD_PERIOD,
            false => RECORD_RETRY,
        };
    }
}

/// Returns whether Redis took it. `report` comes with the id of its census.
async fn send(control: &Control, workers: &[Worker], report: Option<(u64, Vec<u8>)>) -> bool {
    let (census, report) = report.unzip();
    let census = census.map(|id| control.keys.census(id));
    let keys = Vec::from_iter([control.keys.workers()].into_iter().chain(census));
    let running = workers.iter().filter(|w| w.state != WorkerState::Stopped);
    let running = Vec::from_iter(running.map(|worker| format!("{} {}", worker.role, worker.name)));
    let args = (&control.reader, report.unwrap_or_default(), running);
    let (link, script) = (&control.link, &scripts::CENSUS);
    let sent = link.eval::<()>(Effort::Light, link.timeout, script, &keys, args);
    sent.await.is_ok()
}
