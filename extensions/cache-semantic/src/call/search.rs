//! Finds an entry whose prompt means the same, and adds a new answer's prompt to the index.

use std::sync::Arc;
use std::time::Instant;

use cache_runtime::extension::DependencyRecorder;
use cache_runtime::journal::Bookmark;
use tokio::time::timeout;

use super::Call;
use crate::entry::{Cacheable, Stored};
use crate::index::{Candidate, Limits};
use crate::meaning::Meaning;
use crate::shelf::{Record, Shelf};
use crate::{Answer, Error};

/// What a search learned, for use once the model's answer is stored.
pub(super) struct Search {
    shelf: Arc<Shelf>,
    since: Bookmark,
    meaning: Meaning,
    /// The entry that `verify` compares the model's answer with.
    check: Option<Candidate>,
}

impl<V: Cacheable> Call<'_, V> {
    /// The semantic hit for this prompt. On a miss, `slot` keeps what [`remember`](Self::remember) needs.
    pub(super) async fn find_similar(&self, slot: &mut Option<Search>) -> Option<Stored<V>> {
        let search = slot.insert(self.search().await?);
        if self.question.regenerates {
            return None;
        }
        let (candidate, stored, dependencies) = self.best_match(search).await?;
        let verification = self.inner.settings.verification.as_ref();
        let is_sampled = verification.is_some_and(|checks| fastrand::f64() < checks.share);
        if is_sampled || !candidate.serves {
            search.check = Some(candidate);
            return None;
        }
        // A semantic hit has the original's clusters and expiry, and is evicted with it.
        dependencies.pass_on();
        Some(stored.lend(candidate.likeness, self.inner.settings.keep_prompts))
    }

    /// `None` if the prompt can match only exactly, for good or for now.
    pub(super) async fn search(&self) -> Option<Search> {
        if !self.question.matches_by_meaning {
            return None;
        }
        let limits = Limits {
            entries: self.inner.settings.max_entries,
            bytes: self.inner.settings.index_capacity / 2,
        };
        let shelf = self
            .inner
            .shelves
            .get(&self.entries.cache, &self.journal, limits);
        let since = shelf.catch_up().await?;
        Some(Search {
            meaning: self.embed().await?,
            shelf,
            since,
            check: None,
        })
    }

    async fn embed(&self) -> Option<Meaning> {
        let (settings, fault) = (&self.inner.settings, &self.inner.faults.embedder);
        let limit = settings.embed_timeout;
        let meaning = timeout(limit, settings.embedder.meaning(&self.question.prompt)).await;
        match meaning.unwrap_or_else(|_| Err(Error::Embed(format!("no vector came in {limit:?}"))))
        {
            Ok(meaning) => meaning.inspect(|_| fault.clear()),
            Err(error) => {
                fault.warn(format_args!(
                    "prompts match only exactly until the embedder recovers: {error}"
                ));
                None
            }
        }
    }

    /// The best candidate that is still cached and means the same, with its answer and what that depends on.
    ///
    /// The dependencies are kept apart, because an entry that is not served must not shape the new one.
    pub(super) async fn best_match(
        &self,
        search: &Search,
    ) -> Option<(Candidate, Stored<V>, DependencyRecorder)> {
        let (settings, index) = (&self.inner.settings, &search.shelf.index);
        let candidates = index
            .read()
            .search(&search.meaning, &settings.matcher, Instant::now());
        let can_match = |candidate: &Candidate| {
            let can_judge = settings.judge.is_some() && candidate.serves;
            candidate.id != self.id && (can_judge || !candidate.likeness.needs_judge)
        };
        for candidate in candidates.into_iter().filter(can_match) {
            let dependencies = DependencyRecorder::new();
            let read = dependencies.record(self.entries.original(candidate.id));
            let Some(stored) = read.await else {
                index.write().remove(&candidate.id);
                continue;
            };
            // Only the nearest candidate is judged, so that a call costs at most one verdict.
            let is_same = !candidate.likeness.needs_judge || self.judge(candidate, &stored).await?;
            return is_same.then_some((candidate, stored, dependencies));
        }
        None
    }

    /// `None` if there is no verdict.
    async fn judge(&self, candidate: Candidate, stored: &Stored<V>) -> Option<bool> {
        let (settings, fault) = (&self.inner.settings, &self.inner.faults.judge);
        let (judge, limit) = (settings.judge.as_ref()?, settings.judge_timeout);
        let cached = stored.prompt.as_deref()?;
        let ask = async {
            let verdict = timeout(limit, judge.verdict(cached, &self.question.prompt)).await;
            verdict.unwrap_or_else(|_| Err(Error::Judge(format!("no verdict came in {limit:?}"))))
        };
        // The answer's entry must not expire with the verdict's.
        let verdict =
            DependencyRecorder::new().record(self.entries.verdict(candidate.id, self.id, ask));
        let warn = |error: &Error| {
            fault.warn(format_args!(
                "only aligned prompts match until the judge recovers: {error}"
            ));
        };
        let verdict = verdict.await.inspect_err(warn).ok();
        verdict.inspect(|_| fault.clear())
    }

    /// The hit that `verify` held back, for when the model fails: a check must not turn a hit into a failure.
    pub(super) async fn unchecked_hit(&self, search: Option<Search>) -> Option<Answer<V>> {
        let check = search?.check.filter(|check| check.serves)?;
        let stored = self.entries.original(check.id).await?;
        let hit = stored.lend(check.likeness, self.inner.settings.keep_prompts);
        Some(hit.into_answer())
    }

    /// Indexes the prompt. Its entry has to be stored first, or another process would find the hint without the
    /// entry, and drop it.
    pub(super) async fn remember(&self, search: Search, fresh: &V) {
        let Search {
            shelf,
            since,
            meaning,
            check,
        } = search;
        let ttl = self.entries.ttl;
        if let Some((verification, check)) = self.inner.settings.verification.as_ref().zip(check)
            && let Some(cached) = self.entries.original(check.id).await
        {
            let record = Record::Checked {
                id: check.id,
                score: check.likeness.similarity,
                agreed: (verification.agree)(&cached.value, fresh),
            };
            shelf.publish(since, record, ttl).await;
        }
        let record = Record::Answered(self.id, meaning);
        shelf.publish(since, record, ttl).await;
    }
}
