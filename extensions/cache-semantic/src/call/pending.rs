//! A lookup and a store as separate steps, so that nobody waits for the model call between them.

use std::convert::Infallible;
use std::time::Duration;

use cache_runtime::extension::DependencyRecorder;

use super::Call;
use super::search::Search;
use crate::entry::Cacheable;
use crate::{Answer, ShadowHit, Source};

/// A store may meet another caller's model call for the same prompt, and waits only this long for it.
const STORE_WAIT: Duration = Duration::from_secs(5);

pub(crate) enum Lookup<'a, V> {
    Hit(Answer<V>),
    Miss(Box<Pending<'a, V>>),
}

/// A call whose model has yet to answer.
pub(crate) struct Pending<'a, V> {
    call: Call<'a, V>,
    /// These begin at the lookup, so an eviction during the model call keeps the answer out.
    dependencies: DependencyRecorder,
    purpose: Purpose<V>,
}

/// What becomes of the model's answer.
enum Purpose<V> {
    Store(Option<Search>),
    /// Shadow mode held this hit back.
    Report(Answer<V>),
    /// This call shared another's lookup, and leaves the store to that one.
    Discard,
}

impl<'a, V: Cacheable> Call<'a, V> {
    pub async fn look_up(self) -> Lookup<'a, V> {
        let (mut search, mut dependencies) = (None, None);
        let load = async {
            dependencies = Some(DependencyRecorder::new());
            Ok::<_, Infallible>(self.find_similar(&mut search).await)
        };
        let Ok(stored) = self.get_or_load(load).await;
        self.count(stored.as_ref().map_or(&Source::Miss, |hit| &hit.source));
        let (dependencies, purpose) = match (stored, dependencies) {
            (Some(hit), _) if self.inner.settings.shadow.is_none() => {
                return Lookup::Hit(hit.into_answer());
            }
            (Some(hit), _) => (
                DependencyRecorder::new(),
                Purpose::Report(hit.into_answer()),
            ),
            (None, Some(dependencies)) => (dependencies, Purpose::Store(search)),
            (None, None) => (DependencyRecorder::new(), Purpose::Discard),
        };
        Lookup::Miss(Box::new(Pending {
            call: self,
            dependencies,
            purpose,
        }))
    }
}

impl<V: Cacheable> Pending<'_, V> {
    /// Runs the model call, or a step of it.
    pub async fn run<F: Future>(&self, step: F) -> F::Output {
        let output = self.dependencies.record(step).await;
        self.dependencies.pass_on();
        output
    }

    /// `fresh` is `None` if the model's output made no whole answer.
    pub async fn finish(self, fresh: Option<&V>) {
        let (call, dependencies) = (&self.call, &self.dependencies);
        match (self.purpose, fresh) {
            (Purpose::Store(search), Some(fresh)) => {
                let Some(stored) = call.admit(fresh, dependencies) else {
                    return;
                };
                let mut is_stored = false;
                let store = call.entries.get_or_load(call.id, async {
                    dependencies.pass_on();
                    is_stored = true;
                    Ok::<_, Infallible>(Some(stored))
                });
                // The store belongs in the context of the lookup, which may have forbidden caching.
                let _ = tokio::time::timeout(STORE_WAIT, dependencies.record(store)).await;
                if let Some(search) = search.filter(|_| is_stored) {
                    call.remember(search, fresh).await;
                }
            }
            (Purpose::Store(_), None) => call.inner.counts.lock().vetoed += 1,
            (Purpose::Report(cached), fresh) => {
                if let Some((report, fresh)) = call.inner.settings.shadow.as_ref().zip(fresh) {
                    report(ShadowHit {
                        prompt: &call.question.prompt,
                        cached: &cached,
                        fresh,
                    });
                }
            }
            (Purpose::Discard, _) => {}
        }
    }
}
