//! A value's round trip: its bytes, and whether the copy that they decode to is the same as the value.
//!
//! `Trip` does the work, and is compiled once for all cached types.

use std::any::type_name;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use super::audit::Outline;
use super::codec::{self, Binary, Codec, Output};
use super::shape::Shape;
use super::{Loss, POSITIONAL, SEALED, TRACED, Unstorable, Wire, debug, unless_it_panics};

/// A value, and the copy that its bytes were last read as.
struct Pair<'a, T> {
    wire: &'a Wire<T>,
    original: &'a T,
    copy: Option<T>,
}

#[derive(Clone, Copy)]
enum Side {
    Original,
    Copy,
}

/// A `Pair` without its type.
trait Values {
    fn write(&self, is_positional: bool, output: &mut Output) -> bool;
    fn read(&mut self, is_positional: bool, bytes: &[u8]) -> Result<(), codec::Error>;
    fn drop_copy(&mut self);
    /// True also if the type has no `==`.
    fn are_equal(&self) -> bool;
    fn print(&self, side: Side, f: &mut fmt::Formatter<'_>) -> fmt::Result;
    fn digest(&self, side: Side) -> Result<u64, Loss>;
    fn local_digest(&self, side: Side, outline: Option<&mut Outline>) -> Option<u64>;
}

struct Trip<'a> {
    values: &'a mut dyn Values,
    shape: &'static Shape,
    type_name: &'static str,
    has_equality: bool,
    has_printer: bool,
    always_prints: bool,
    limit: usize,
    heap: Option<usize>,
}

impl<T> Wire<T> {
    /// The value's bytes in the codec's own format, if they are at most `limit` and bring it back.
    pub(crate) fn encode(&self, value: &T, limit: usize) -> Result<Vec<u8>, Unstorable> {
        Ok(self.round_trip(value, limit, None, false)?.0)
    }

    /// As `encode`, but positional where that works, and with the copy that the bytes decode to. `heap`
    /// is what the surveyor has found, which saves a second walk of most values.
    pub(crate) fn encode_measured(
        &self,
        value: &T,
        limit: usize,
        heap: Option<usize>,
    ) -> Result<(Vec<u8>, T), Unstorable> {
        self.round_trip(value, limit, heap, self.codec == Binary::NAME)
    }

    fn round_trip(
        &self,
        original: &T,
        limit: usize,
        heap: Option<usize>,
        may_be_positional: bool,
    ) -> Result<(Vec<u8>, T), Unstorable> {
        let mut pair = Pair {
            wire: self,
            original,
            copy: None,
        };
        let trip = Trip {
            values: &mut pair,
            shape: Shape::of(self.probe),
            type_name: type_name::<T>(),
            has_equality: self.equal.is_some(),
            has_printer: self.printer.is_some(),
            always_prints: self.always_prints,
            limit,
            heap,
        };
        let bytes = trip.run(may_be_positional)?;
        Ok((bytes, pair.copy.expect("a trip ends with a copy")))
    }
}

impl<T> Pair<'_, T> {
    fn get(&self, side: Side) -> &T {
        match side {
            Side::Original => self.original,
            Side::Copy => self.copy.as_ref().expect("the bytes have been read"),
        }
    }
}

impl<T> Values for Pair<'_, T> {
    fn write(&self, is_positional: bool, output: &mut Output) -> bool {
        (self.wire.format(is_positional).write)(self.original, output)
    }

    fn read(&mut self, is_positional: bool, bytes: &[u8]) -> Result<(), codec::Error> {
        self.copy = Some((self.wire.format(is_positional).read)(bytes)?);
        Ok(())
    }

    fn drop_copy(&mut self) {
        self.copy = None;
    }

    fn are_equal(&self) -> bool {
        self.wire.are_equal(self.original, self.get(Side::Copy)) != Some(false)
    }

    fn print(&self, side: Side, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.wire.printer {
            Some(printer) => printer(self.get(side), f),
            None => Err(fmt::Error),
        }
    }

    fn digest(&self, side: Side) -> Result<u64, Loss> {
        self.wire.surveyor.digest(self.get(side))
    }

    fn local_digest(&self, side: Side, outline: Option<&mut Outline>) -> Option<u64> {
        self.wire.surveyor.local_digest(self.get(side), outline)
    }
}

impl Trip<'_> {
    fn run(mut self, may_be_positional: bool) -> Result<Vec<u8>, Unstorable> {
        let shape = self.shape;
        if !may_be_positional || !shape.is_positional || shape.needs_names.load(Relaxed) {
            return self.attempt(false);
        }
        self.attempt(true).or_else(|reason| {
            let named = self.attempt(false)?;
            // The trace cannot see an attribute such as `skip_serializing_if`.
            (shape.needs_names).store(reason != Unstorable::TooLarge, Relaxed);
            Ok(named)
        })
    }

    fn attempt(&mut self, is_positional: bool) -> Result<Vec<u8>, Unstorable> {
        let heap = self.heap.filter(|&heap| heap <= self.limit);
        let is_traced = is_positional || self.shape.complete;
        let digest = match heap.is_some() && is_traced {
            true => None,
            // Either walk stops at a depth where a codec would go on to overflow the stack.
            false => Some(self.values.digest(Side::Original)?),
        };
        let mut header = Vec::with_capacity(heap.unwrap_or(0) + 128);
        match digest.filter(|_| !is_traced) {
            None if is_positional => header.push(POSITIONAL),
            None => header.push(TRACED),
            Some(digest) => header.extend([SEALED].into_iter().chain(digest.to_le_bytes())),
        }
        let payload_start = header.len();
        let checked = unless_it_panics(|| {
            let mut output = Output::new(header, self.limit);
            let is_written = self.values.write(is_positional, &mut output);
            let bytes = output.finish().ok_or(Unstorable::TooLarge)?;
            if !is_written {
                return Err(Loss::Unwritable.into());
            }
            let read = self.values.read(is_positional, &bytes[payload_start..]);
            read.map_err(|error| Loss::undecodable(&error))?;
            self.check_copy(is_positional, digest, bytes.len())?;
            Ok(bytes)
        });
        if !matches!(checked, Some(Ok(_))) {
            // A copy that has lost something may be one that its type's `Drop` does not expect.
            unless_it_panics(|| self.values.drop_copy());
        }
        checked.ok_or(Loss::Panicked)?
    }

    /// Fails if `Debug`, `==` or a digest tells the copy from the original. `digest` is the original's,
    /// if it has been made already, and `size` is that of the bytes.
    fn check_copy(
        &self,
        is_positional: bool,
        digest: Option<u64>,
        size: usize,
    ) -> Result<(), Loss> {
        let (values, shape, audit) = (&*self.values, self.shape, &self.shape.audit);
        let is_exact = debug::has_exact_equality(self.type_name);
        let prints = self.has_printer && !is_exact;
        let is_audited = prints
            && !self.always_prints
            && shape.complete
            && !shape.hides_fields
            && !audit.demands_text();
        if is_audited && self.is_same_by_digest() && values.are_equal() {
            return Ok(());
        }
        // `Debug` goes first, since only it can name the field.
        let printed = |side| fmt::from_fn(move |f| values.print(side, f));
        let compare = || debug::compare(&printed(Side::Original), &printed(Side::Copy), 2 * size);
        let text = prints.then(compare).transpose();
        let text = text.inspect_err(|_| audit.fail())?;
        // Without names, bytes can be read as another field's or variant's, and both `==` and `Debug`
        // may overlook that.
        let digest = match digest {
            None if self.has_equality && (is_exact || !is_positional) => None,
            None => Some(values.digest(Side::Original)?),
            known => known,
        };
        let differs = |digest| values.digest(Side::Copy) != Ok(digest);
        if !values.are_equal() || digest.is_some_and(differs) {
            return Err(Loss::Changed(None));
        }
        if let Some(text) = text.filter(|_| is_audited) {
            let mut outline = Outline::for_audit();
            outline.has_gap |= (values.local_digest(Side::Original, Some(&mut outline))).is_none();
            audit.learn(&outline, debug::skeleton(&text));
        }
        Ok(())
    }

    /// False also if the audit has yet to pass some part of the original.
    fn is_same_by_digest(&self) -> bool {
        let mut outline = Outline::default();
        let digest = self.values.local_digest(Side::Original, Some(&mut outline));
        digest.is_some()
            && self.shape.audit.has_passed(&outline)
            && self.values.local_digest(Side::Copy, None) == digest
    }
}
