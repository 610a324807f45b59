//! Whether the copy that a value's bytes decode to is the same as the value.

use std::any::type_name;

use super::audit::{Audit, Outline};
use super::shape::Shape;
use super::{Loss, Wire, debug};

pub(super) struct Pair<'a, T> {
    pub original: &'a T,
    pub copy: &'a T,
    /// The original's, if it has been made already.
    pub digest: Option<u64>,
    /// Of the bytes.
    pub size: usize,
    pub is_positional: bool,
}

impl<T> Wire<T> {
    /// Fails if `Debug`, `==` or a digest tells the copy from the original.
    pub(super) fn check_copy(&self, shape: &Shape, pair: Pair<'_, T>) -> Result<(), Loss> {
        let Pair { original, copy, .. } = pair;
        let is_exact = debug::has_exact_equality(type_name::<T>());
        let is_equal = || self.equal.is_none_or(|equal| equal(original, copy));
        let (printer, audit) = (self.printer.filter(|_| !is_exact), &shape.audit);
        let is_audited = printer.is_some()
            && !self.always_prints
            && shape.complete
            && !shape.hides_fields
            && !audit.demands_text();
        if is_audited && self.is_same_by_digest(audit, original, copy) && is_equal() {
            return Ok(());
        }
        // `Debug` goes first, since only it can name the field.
        let text = printer.map(|printer| debug::compare(printer, original, copy, 2 * pair.size));
        let text = text.transpose().inspect_err(|_| audit.fail())?;
        // Without names, bytes can be read as another field's or variant's, and both `==` and `Debug`
        // may overlook that.
        let digest = match pair.digest {
            None if self.equal.is_some() && (is_exact || !pair.is_positional) => None,
            None => Some(self.surveyor.digest(original)?),
            known => known,
        };
        if !is_equal() || digest.is_some_and(|digest| self.surveyor.digest(copy) != Ok(digest)) {
            return Err(Loss::Changed(None));
        }
        if let Some(text) = text.filter(|_| is_audited) {
            let mut outline = Outline::for_audit();
            outline.has_gap |= (self.surveyor.local_digest(original, Some(&mut outline))).is_none();
            audit.learn(&outline, debug::skeleton(&text));
        }
        Ok(())
    }

    /// False also if the audit has yet to pass some part of the original.
    fn is_same_by_digest(&self, audit: &Audit, original: &T, copy: &T) -> bool {
        let mut outline = Outline::default();
        let digest = self.surveyor.local_digest(original, Some(&mut outline));
        digest.is_some()
            && audit.has_passed(&outline)
            && self.surveyor.local_digest(copy, None) == digest
    }
}
