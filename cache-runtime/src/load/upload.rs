//! Sending a result to the store, after its caller has returned.

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::call::Call;
use crate::Cache;
use crate::backend::{Address, Facts, Lock, Record, Room};
use crate::declared::{Function, Warning};
use crate::entry::{Encoder, Entry};
use crate::validity::Tagged;
use crate::value::Unstorable;

/// A value's bytes, which have been seen to bring it back.
pub(crate) enum Encoding {
    Done(Bytes),
    /// They have yet to be made and checked, for a value of about this size.
    Due(Encoder, usize),
}

struct Upload {
    cache: Cache,
    address: Address,
    entry: Entry,
    encoding: Encoding,
    lock: Option<Lock>,
    room: Room,
}

/// Sends the upload when it is dropped, so that a runtime which shuts down first does not lose it.
struct SendOnDrop(Option<Upload>);

impl Call {
    /// Has the entry stored, and the lock released with it. It waits while the backlog is full.
    ///
    /// A load without a lock also waits for its record, since nothing else keeps the next call from loading again.
    pub(super) async fn upload(&mut self, entry: Entry, encoding: Encoding) -> Option<()> {
        let (core, shared) = (&*self.cache.0, &mut self.shared);
        let (backlog, address) = (core.store.as_ref()?.backlog(), shared.address.take()?);
        shared.budget.check(core).ok()?;
        let size = match &encoding {
            Encoding::Done(bytes) => bytes.len(),
            Encoding::Due(_, size) => *size,
        };
        let size = (size + entry.tags_text().len()) * self.id.site.function.replicas;
        let mut room = match backlog.try_reserve(size) {
            Some(room) => room,
            None => Box::pin(shared.budget.spend(core, Box::pin(backlog.reserve(size))))
                .await
                .ok()?,
        };
        let stored = shared.lock.is_none().then(|| room.until_stored());
        let upload = Upload {
            cache: Cache::clone(&self.cache),
            address,
            entry,
            encoding,
            lock: shared.lock.take(),
            room,
        };
        // The check runs the value's own code, which must not hold up the cache's thread. A
        // current-thread runtime may stop between calls, and would leave the lock taken.
        if matches!(upload.encoding, Encoding::Due(..))
            && let Ok(runtime) = Handle::try_current()
            && runtime.runtime_flavor() == RuntimeFlavor::MultiThread
        {
            let upload = SendOnDrop(Some(upload));
            runtime.spawn(async { drop(upload) });
            // A worker keeps its newest task to itself until the caller yields, which may be much later.
            runtime.spawn(async {});
        } else {
            upload.send()?;
        }
        let stored = Box::pin(stored?.map(Ok));
        Box::pin(shared.budget.spend(core, stored)).await.ok()
    }
}

impl Upload {
    fn send(self) -> Option<()> {
        let (core, header) = (&*self.cache.0, &self.entry.header);
        let (store, function) = (core.store.as_ref()?, header.function);
        let value = match self.encoding {
            Encoding::Done(bytes) => bytes,
            Encoding::Due(encode, _) => {
                let bytes = encode().inspect_err(|reason| function.report_unstorable(reason));
                bytes.ok()?.into()
            }
        };
        let to_store = |time| store.clock().to_store(core.clock.instant_of(time));
        let facts = Facts {
            variant: header.variant,
            strict: header.strict,
            is_provisional: header.expiry.is_provisional,
            stamp: self.entry.stamp(),
            id: header.id,
            born: to_store(header.expiry.born),
            expires: to_store(header.expiry.expires),
            load_time: header.expiry.load_time(),
        };
        let record = Record {
            facts,
            digest: &self.address.digest,
            tags: self.entry.tags_text(),
            value: &value,
        };
        let (copies, ttl) = (function.replicas, header.keep_until() - core.clock.now());
        store.put(&self.address, copies, record, ttl, self.lock, self.room);
        Some(())
    }
}

impl Drop for SendOnDrop {
    fn drop(&mut self) {
        self.0.take().and_then(Upload::send);
    }
}

impl Function {
    pub(super) fn report_unstorable(&self, reason: &Unstorable) {
        match reason {
            Unstorable::TooLarge => self.warn(Warning::ValueTooLarge),
            Unstorable::Lossy(cause) => self.report_loss(cause),
        }
    }
}
