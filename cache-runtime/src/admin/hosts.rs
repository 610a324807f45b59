//! The readers of each host, and how long evictions have waited for them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::census::{Change, Survey, host_of};
use super::{Admin, Reader, printable};
use crate::Error;
use crate::observe::ReaderWait;
use crate::redis::coordinator::Question;

/// A machine or pod on which caches read, or have done so.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Host {
    /// Its host name, or `?` for those past the first 256 that a writer has waited for.
    pub name: String,
    /// Its caches that have a lease now.
    pub readers: Vec<Reader>,
    /// The waiting that it caused during the survey's window.
    pub recent: Waiting,
    /// The waiting that it has caused since each of the writers started.
    pub total: Waiting,
}

/// The evictions that a host was the last to answer.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Waiting {
    /// How many batches of evictions.
    pub evictions: u64,
    /// How long they waited for their readers, in all.
    pub time: Duration,
}

impl Waiting {
    /// The mean wait, if there was any.
    pub fn mean(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.time.as_secs_f64() / self.evictions as f64).ok()
    }

    fn add(&mut self, now: ReaderWait, before: ReaderWait) {
        let evictions = now.evictions.saturating_sub(before.evictions);
        self.evictions = self.evictions.saturating_add(evictions);
        self.time = (self.time).saturating_add(now.time.saturating_sub(before.time));
    }
}

impl Admin {
    /// Asks every cache whom its evictions have waited for, before and after `window`. The host that
    /// has caused the most waiting lately comes first.
    pub async fn hosts(&self, window: Duration) -> Result<Survey<Host>, Error> {
        let mut survey = self.survey(Question::ReaderWaits, window, sum).await?;
        for reader in self.status().await?.readers {
            let name = host_of(&reader.name);
            match survey.rows.iter_mut().find(|host| host.name == name) {
                Some(host) => host.readers.push(reader),
                None => survey.rows.push(Host {
                    name: name.into(),
                    readers: vec![reader],
                    ..Host::default()
                }),
            }
        }
        (survey.rows).sort_by_key(|host| std::cmp::Reverse((host.recent.time, host.total.time)));
        Ok(survey)
    }
}

fn sum(changes: Vec<Change>) -> Vec<Host> {
    let mut hosts = BTreeMap::<String, Host>::new();
    for (last, first) in changes {
        let before = first.map(|first| BTreeMap::from_iter(first.reader_waits));
        for (name, now) in last.reader_waits {
            let host = hosts.entry(name.clone()).or_default();
            host.name = printable(&name);
            host.total.add(now, ReaderWait::default());
            if let Some(before) = &before {
                (host.recent).add(now, before.get(&name).copied().unwrap_or_default());
            }
        }
    }
    hosts.into_values().collect()
}
