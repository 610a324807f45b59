//! An entry as one counted allocation: its header, its key, its payload and its tags, in that order.
//!
//! In allocations of their own these would take half as much memory again, and cost a hit a cache miss
//! each. No library lays out a value of any type together with two slices behind a thin pointer.

#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::any::TypeId;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, fence};

use super::Header;
use crate::memory::ThinPointer;

/// Ends the tags. It never occurs in UTF-8.
const END: u8 = 0xFF;
const KEY_OFFSET: usize = size_of::<Head>();

/// A cached result. Its clones share it, as those of an `Arc` do.
pub(crate) struct Entry(NonNull<Head>);

pub(crate) struct Head {
    pub header: Header,
    payload_type: &'static PayloadType,
    key_len: u32,
    owners: AtomicU32,
}

struct PayloadType {
    id: TypeId,
    layout: Layout,
    drop: unsafe fn(NonNull<u8>),
}

// SAFETY: the header and every payload are `Send` and `Sync`, the rest is never written after `pack`,
// and the count is atomic.
unsafe impl Send for Entry where Header: Send + Sync {}
// SAFETY: as for `Send`.
unsafe impl Sync for Entry where Header: Send + Sync {}

#[inline]
fn payload_offset(key_len: usize, payload: Layout) -> usize {
    (KEY_OFFSET + key_len).next_multiple_of(payload.align())
}

fn layout(key_len: usize, payload: Layout, tags_len: usize) -> Layout {
    let size = payload_offset(key_len, payload) + payload.size() + tags_len + 1;
    let layout = Layout::from_size_align(size, payload.align().max(align_of::<Head>()));
    layout.expect("the parts of an entry are already in memory")
}

impl Entry {
    pub(super) fn pack<P>(header: Header, key: &[u8], payload: P, tags: &str) -> Self
    where
        P: Send + Sync + 'static,
    {
        let payload_type = const {
            &PayloadType {
                id: TypeId::of::<P>(),
                layout: Layout::new::<P>(),
                // SAFETY: it is called once, on the payload that `pack` wrote.
                drop: |payload| unsafe { payload.cast::<P>().drop_in_place() },
            }
        };
        let (start, payload_at) = Self::pack_around(header, key, payload_type, tags);
        // SAFETY: `pack_around` has left room for a `P` there, at its alignment.
        unsafe { payload_at.cast().write(payload) };
        Self(start)
    }

    /// Writes all but the payload, and returns the allocation and the payload's place in it. It is
    /// compiled once for all types.
    fn pack_around(
        header: Header,
        key: &[u8],
        payload_type: &'static PayloadType,
        tags: &str,
    ) -> (NonNull<Head>, NonNull<u8>) {
        let head = Head {
            header,
            payload_type,
            key_len: key.len().try_into().expect("a key is at most 1 MiB"),
            owners: AtomicU32::new(1),
        };
        let layout = layout(key.len(), payload_type.layout, tags.len());
        // SAFETY: the layout is not empty, and has room for each part at the offset where it is written.
        unsafe {
            let start = NonNull::new(alloc(layout)).unwrap_or_else(|| handle_alloc_error(layout));
            let payload_at = start.add(payload_offset(key.len(), payload_type.layout));
            let tags_at = payload_at.add(payload_type.layout.size());
            start.cast().write(head);
            (start.add(KEY_OFFSET).as_ptr()).copy_from_nonoverlapping(key.as_ptr(), key.len());
            (tags_at.as_ptr()).copy_from_nonoverlapping(tags.as_ptr(), tags.len());
            tags_at.add(tags.len()).write(END);
            (start.cast(), payload_at)
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn key(&self) -> &[u8] {
        // SAFETY: `pack_around` wrote so many bytes there.
        unsafe {
            let start = self.0.byte_add(KEY_OFFSET).cast();
            slice::from_raw_parts(start.as_ptr(), self.key_len as usize)
        }
    }

    /// The payload, if it is a `P`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn payload<P: 'static>(&self) -> Option<&P> {
        let offset = payload_offset(self.key_len as usize, Layout::new::<P>());
        // SAFETY: if the payload is a `P`, then `pack` wrote it at this offset.
        let read = || unsafe { self.0.byte_add(offset).cast().as_ref() };
        (self.payload_type.id == TypeId::of::<P>()).then(read)
    }

    pub fn tags_text(&self) -> &str {
        let payload = self.payload_type.layout;
        let offset = payload_offset(self.key_len as usize, payload) + payload.size();
        // SAFETY: `pack_around` copied a `str` to this offset, and wrote `END` after it.
        unsafe {
            let start = self.0.byte_add(offset).cast::<u8>();
            let len = (0..).take_while(|&at| start.add(at).read() != END).count();
            str::from_utf8_unchecked(slice::from_raw_parts(start.as_ptr(), len))
        }
    }

    pub(super) fn allocation(&self) -> Layout {
        let (key_len, tags_len) = (self.key_len as usize, self.tags_text().len());
        layout(key_len, self.payload_type.layout, tags_len)
    }
}

impl Deref for Entry {
    type Target = Head;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn deref(&self) -> &Head {
        // SAFETY: this owner keeps the allocation alive.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Entry {
    fn clone(&self) -> Self {
        // Only clones that were leaked can come near an overflow, which would free the entry in use.
        if self.owners.fetch_add(1, Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
        Self(self.0)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        const { assert!(!std::mem::needs_drop::<Header>()) };
        if self.owners.fetch_sub(1, Release) != 1 {
            return;
        }
        fence(Acquire);
        let (allocation, payload) = (self.allocation(), self.payload_type);
        let offset = payload_offset(self.key_len as usize, payload.layout);
        // SAFETY: this was the last owner, and the layout is worked out as it was for `alloc`.
        unsafe {
            (payload.drop)(self.0.byte_add(offset).cast());
            dealloc(self.0.cast().as_ptr(), allocation);
        }
    }
}

// SAFETY: the pointer is the allocation's own, and carries this owner's count.
unsafe impl ThinPointer for Entry {
    fn into_raw(self) -> NonNull<()> {
        ManuallyDrop::new(self).0.cast()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn from_raw(pointer: NonNull<()>) -> Self {
        Self(pointer.cast())
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::clock::CacheTime;
    use crate::cluster::TagList;
    use crate::declared::{Function, Site};
    use crate::entry::{EntryId, Expiry};
    use crate::validity::{Epoch, Position, Proof, Stamp};
    use crate::value::Variant;

    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u8);

    fn entry<P: Send + Sync + 'static>(key: &[u8], payload: P, tags: &str) -> Entry {
        static FUNCTION: Function = Function::new("", "", 0);
        let (epoch, position, time) = (Epoch(0), Position(0), CacheTime::default());
        let proof = Proof::new(TagList::from_text(tags), Stamp { epoch, position });
        let expiry = Expiry::new(&FUNCTION, time, time, Duration::ZERO, false);
        let id = EntryId::new(Site::of(&FUNCTION, &()), key);
        Entry::new(id.draft(0, proof, expiry, Variant::Value, false), payload)
    }

    fn assert_reads_back<P: Clone + Debug + PartialEq + Send + Sync + 'static>(payload: P) {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let key = Vec::from_iter((0..rng.usize(..70)).map(|_| rng.u8(250..)));
            let tags = String::from_iter((0..rng.usize(..40)).map(|_| rng.char(..)));
            let entry = entry(&key, payload.clone(), &tags).clone();
            assert_eq!((entry.key(), entry.tags_text()), (&key[..], &tags[..]));
            assert_eq!(entry.payload(), Some(&payload));
            assert!(std::ptr::from_ref(entry.payload::<P>().unwrap()).is_aligned());
            assert_eq!(entry.payload::<i8>(), None);
        }
    }

    #[test]
    fn every_part_reads_back_whatever_its_size_and_alignment() {
        assert_reads_back(());
        assert_reads_back([END; 3]);
        assert_reads_back(u128::MAX);
        assert_reads_back(Aligned(7));
        assert_reads_back(String::from("text"));
    }

    #[test]
    fn the_last_owner_drops_the_payload() {
        let payload = Arc::new(());
        let first = entry(b"key", payload.clone(), "row:1");
        let second = first.clone();
        drop(first);
        assert_eq!(Arc::strong_count(&payload), 2);
        std::thread::spawn(|| drop(second)).join().unwrap();
        assert_eq!(Arc::strong_count(&payload), 1);
    }
}
