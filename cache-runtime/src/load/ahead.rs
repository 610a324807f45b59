//! The hit in the store: one read before the search, whose record is decoded where it lies.

use bytes::Bytes;

use super::call::{AsClone, Call};
use super::policy::Policy;
use super::shape::{OutputShape, Part};
use super::shared::{draft_of, expiry_of};
use crate::backend::{Record, SharedRead};
use crate::clock::{self, Instant};
use crate::entry::{Encoded, Entry, Expiry};
use crate::observe::Event;
use crate::value::Variant;

impl<S: OutputShape> Policy<S> {
    /// Prepares the call, and reads the store unless the search has more to do first. Returns the output if
    /// the reply has it and nothing more is to be done. Every other case, some hits among them, goes through the search.
    pub(super) async fn look_ahead(&self, call: &mut Call) -> Option<S::Output> {
        self.prepare(call);
        call.is_sampled = call.is_picked() && self.value.can_compare();
        let mut read = call.read_ahead()?;
        (&mut read).await;
        let now = clock::coarse();
        call.shared.charge_for(&call.cache.0, read.waited(now));
        let output = self.plain_output(call, &read, now);
        match output {
            Some(_) => call.shared.note_read(&call.cache.0, true),
            None => call.shared.keep_reply(&read),
        }
        output
    }

    #[inline]
    fn plain_output(&self, call: &Call, read: &SharedRead, now: Instant) -> Option<S::Output> {
        let record = call.plain_record(read, now)?;
        let (core, function) = (call.core(), call.function());
        let is_fresh = |expiry: &Expiry| expiry.is_fresh(core.clock.at(now));
        let mut expiry = expiry_of(core, function, &record.facts, now).filter(is_fresh)?;
        let output = S::join(match record.facts.variant {
            Variant::Value => Part::Value(self.value.wire.as_ref()?.decode(record.value)?),
            Variant::Absent => Part::Absent,
            Variant::Error => return None,
        })?;
        let own_ttl = self.own_ttl(call, &output);
        if let Some(sooner) = own_ttl.and_then(|ttl| expiry.limited_to(function, ttl)) {
            expiry = Some(sooner).filter(is_fresh)?;
        }
        call.serve_ahead(&record, expiry, &|draft| self.as_clone(&output, draft));
        Some(output)
    }
}

impl Call {
    /// Begins the read of the store, if that is where the search would begin.
    fn read_ahead(&self) -> Option<SharedRead> {
        let core = self.core();
        let is_next = self.shared.address.is_some()
            && self.refresh.is_none()
            && (core.memory.capacity() == 0 || core.memory.pin().get(self.id.hash).is_none());
        is_next.then(|| self.shared.read_ahead(core, &self.id, &self.targets))?
    }

    /// The reply's record, if it is valid and concerns nothing but this call.
    fn plain_record<'a>(&self, read: &'a SharedRead, now: Instant) -> Option<Record<'a>> {
        let core = self.core();
        let (store, address) = (core.store.as_ref()?, self.shared.address.as_ref()?);
        let is_alone = !self.is_sampled
            && self.context.dependencies.is_none()
            && !self.context.has_unseen_writes();
        let bytes = read.bytes().ok()?.filter(|_| is_alone)?;
        let record = store.parse(address, bytes).ok()?;
        let is_plain = (core.view.leased(now)?).vouches_for(record.tags, record.facts.stamp)
            && !self.is_watched(record.facts.is_provisional);
        is_plain.then_some(record)
    }

    /// Counts the hit, and keeps it in memory.
    fn serve_ahead(&self, record: &Record<'_>, expiry: Expiry, as_clone: AsClone<'_>) {
        let core = self.core();
        self.count(Event::RedisHit);
        if core.memory.capacity() > 0 {
            let draft = || draft_of(&self.id, record, record.proof(), expiry.clone());
            let as_bytes = || Entry::new(draft(), Encoded(Bytes::copy_from_slice(record.value)));
            let entry = as_clone(&draft).unwrap_or_else(as_bytes);
            // A check moves its position up to the present, so that it outlives the floor.
            core.view.check(&entry);
            core.keep(entry);
        }
    }
}
