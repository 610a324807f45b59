//! The one path by which a body's result becomes an entry, and reaches the tiers and the waiters.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tracing::Span;

use super::call::Call;
use super::run::Load;
use super::upload::Encoding;
use crate::declared::Warning;
use crate::entry::{Draft, Encoded, Entry, Hit, Offer, Source};
use crate::observe::Counted;
use crate::singleflight::Outcome;
use crate::validity::{Tagged, Verdict};
use crate::value::Unstorable;

/// A value that holds no more than this is checked at once, which is quicker than handing it over.
const QUICK_TO_CHECK: usize = 4096;

/// A result in the forms that the tiers take.
pub(crate) struct Filled {
    pub entry: Entry,
    /// Absent if it stays in this process.
    pub encoding: Option<Encoding>,
}

impl Filled {
    pub fn absent(draft: Draft) -> Self {
        Self {
            entry: Entry::new(draft, ()),
            encoding: Some(Encoding::Done(Bytes::new())),
        }
    }
}

impl Call {
    /// Prepares a value for the tiers that can take it.
    pub(crate) fn fill(&self, draft: Draft, offer: Offer<'_>) -> Option<Filled> {
        let (function, limit) = (self.function(), self.core().settings.max_value_size);
        let is_stored = draft.expiry.born < draft.expiry.expires;
        let is_shared =
            is_stored && !self.is_local && (self.core().is_shared() || function.must_share);
        let needs_bytes = is_shared || !offer.can_copy;
        if needs_bytes && !offer.has_wire && !offer.is_local {
            function.warn(Warning::UnshareableType);
        }
        let trims = is_stored && offer.measure.may_hold_spare && offer.forms.can_trim();
        let (forms, heap) = (offer.forms, offer.measure.heap);
        let measured = heap.filter(|_| offer.is_measured);
        // Memory and the waiters get clones, so only the store has to wait for the bytes and their check.
        let can_wait = is_shared && !trims && !function.must_share && offer.can_copy;
        if let Some(size) = measured.filter(|_| offer.has_wire)
            && can_wait
            && (QUICK_TO_CHECK..=limit).contains(&size)
        {
            let entry = forms.seal(heap, draft)?;
            let encoder = forms.encoder(entry.clone(), limit, size);
            let encoding = encoder.map(|encoder| Encoding::Due(encoder, size));
            return Some(Filled { entry, encoding });
        }
        let encoded = (needs_bytes || trims).then(|| forms.encode(limit, measured, trims));
        let bytes = match encoded.flatten() {
            Some(Ok(bytes)) => needs_bytes.then(|| Bytes::from(bytes.into_boxed_slice())),
            Some(Err(_)) if !needs_bytes => None,
            Some(Err(reason)) => {
                function.report_unstorable(&reason);
                (reason != Unstorable::TooLarge).then_some(None)?
            }
            None => None,
        };
        let entry = match &bytes {
            None if heap > Some(limit) => {
                function.warn(Warning::ValueTooLarge);
                return None;
            }
            Some(bytes) if !offer.can_copy || self.core().memory.capacity() == 0 => {
                Entry::new(draft.holding(Some(bytes.len())), Encoded(bytes.clone()))
            }
            _ => forms.seal(heap, draft)?,
        };
        let encoding = bytes.map(Encoding::Done);
        Some(Filled { entry, encoding })
    }

    /// Stores the result, if it is fit to be, and hands it to the waiters and the outer entry. Without a
    /// result, `has_failed` tells an error from a value that could not be shared. A test may be waiting
    /// for the `report` of an early eviction.
    pub(crate) fn complete(
        &mut self,
        mut load: Box<Load>,
        filled: Option<Filled>,
        has_failed: bool,
        report: Option<BoxFuture<'static, ()>>,
    ) -> BoxFuture<'_, ()> {
        (self.permit, load.span) = (None, Span::none());
        if load.is_cached {
            let observer = &self.core().observer;
            observer.loaded(self.function(), self.core().clock.now() - load.started);
            observer
                .hot_clusters
                .count(Counted::Load, &self.targets.tags);
        }
        Box::pin(async move {
            if let Some(report) = report {
                report.await;
            }
            match filled {
                Some(filled) => self.publish(&load, filled).await,
                None if has_failed => {
                    self.leave_uncached(&load);
                    self.end_flight(Outcome::Failed, None);
                    if let Some((store, lock)) =
                        self.cache.0.store.as_ref().zip(self.shared.lock.take())
                    {
                        store.release_after_failure(lock);
                    }
                }
                None => {
                    self.leave_uncached(&load);
                    self.end_flight(Outcome::Unshareable, None);
                }
            }
            self.shared.unlock();
        })
    }

    async fn publish(&mut self, load: &Load, Filled { entry, encoding }: Filled) {
        let hit = Hit {
            stamp: entry.stamp(),
            entry,
            source: Source::Singleflight,
        };
        let (core, header) = (self.core(), &hit.entry.header);
        if header.expiry.expires <= header.expiry.born {
            // The result has no lifetime of its own, so the outer entry depends only on its sources.
            self.leave_uncached(load);
            return self.end_flight(Outcome::Uncacheable, Some(&hit));
        }
        self.pass_up(&hit);
        if core.view.check(&hit.entry) == Verdict::Evicted {
            return self.end_flight(Outcome::Outdated, Some(&hit));
        }
        core.keep(hit.entry.clone());
        let outcome = match core.coordinator.is_up() {
            true => Outcome::Stored,
            false => Outcome::Outdated,
        };
        self.end_flight(outcome, Some(&hit));
        if let Some(encoding) = encoding.filter(|_| self.shared.address.is_some()) {
            Box::pin(self.upload(hit.entry, encoding)).await;
        }
    }

    fn leave_uncached(&self, load: &Load) {
        if let Some(outer) = &self.context.dependencies {
            outer.add_uncached(&load.dependencies);
        }
        if let Some(old) = &load.replaces {
            old.header.expiry.back_off(self.core().clock.now());
        }
    }
}
