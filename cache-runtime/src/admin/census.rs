//! Asking every running cache of the namespace a question.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Admin;
use crate::redis::coordinator::{Question, Report};
use crate::{Error, random, worker};

/// How long the processes have to answer.
const GRACE: Duration = Duration::from_secs(2);
/// A cluster counts only one node's listeners, so it also takes this long without a further answer.
const QUIET: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(50);

/// Figures that the running caches of a namespace have reported.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey<T> {
    /// How many caches answered.
    pub caches: usize,
    /// How many were asked and did not answer within two seconds. It can be too low in a cluster.
    pub unanswered: usize,
    /// The time that the recent figures cover.
    pub window: Duration,
    /// The figures.
    pub rows: Vec<T>,
}

/// The reports of one census, by the cache's name.
pub(super) struct Answers {
    pub reports: HashMap<String, Report>,
    pub unanswered: usize,
}

/// A cache's reports from the end and the start of a window. One that began meanwhile has only the first.
pub(super) type Change = (Report, Option<Report>);

impl Admin {
    /// Waits for the answer of every listener, and for the answers to be all that the caller expects.
    pub(super) async fn census(
        &self,
        question: Question,
        is_enough: impl Fn(&HashMap<String, Report>) -> bool,
    ) -> Result<Answers, Error> {
        self.last_round(random::id(), 0, question, is_enough).await
    }

    /// As `census`, for one that has had earlier rounds, whose reports may remain.
    pub(super) async fn last_round(
        &self,
        id: u64,
        round: u64,
        question: Question,
        is_enough: impl Fn(&HashMap<String, Report>) -> bool,
    ) -> Result<Answers, Error> {
        let listeners = self.redis.ask(id, round, question).await?;
        let (asked, mut latest) = (Instant::now(), (0, Instant::now()));
        loop {
            worker::sleep(POLL).await;
            let reports = self.redis.reports(id).await?;
            let answered = reports.values().filter(|r| r.round == round).count();
            if answered != latest.0 {
                latest = (answered, Instant::now());
            }
            let unanswered = listeners.max(reports.len()).saturating_sub(answered);
            let is_complete = unanswered == 0 && latest.1.elapsed() >= QUIET && is_enough(&reports);
            if is_complete || asked.elapsed() > GRACE {
                return Ok(Answers {
                    reports,
                    unanswered,
                });
            }
        }
    }

    /// Asks at both ends of `window`.
    pub(super) async fn survey<T>(
        &self,
        question: Question,
        window: Duration,
        rows: impl FnOnce(Vec<Change>) -> Vec<T>,
    ) -> Result<Survey<T>, Error> {
        self.redis.overview().await?;
        let began = Instant::now();
        let mut first = self.census(question, has_any).await?.reports;
        worker::sleep(window.saturating_sub(began.elapsed())).await;
        let window = began.elapsed();
        let last = self.census(question, has_any).await?;
        let pair = |(cache, report): (String, _)| (report, first.remove(&cache));
        Ok(Survey {
            caches: last.reports.len(),
            unanswered: last.unanswered,
            window,
            rows: rows(last.reports.into_iter().map(pair).collect()),
        })
    }
}

pub(super) fn has_any(reports: &HashMap<String, Report>) -> bool {
    !reports.is_empty()
}

/// The host in a cache's name.
pub(super) fn host_of(cache: &str) -> &str {
    cache.split_once('@').map_or("unknown", |(_, host)| host)
}
