//! Reading an entry without ever loading it.

use super::call::{Call, Hit};
use super::policy::Policy;
use super::shape::Shape;

impl<S: Shape> Policy<S> {
    /// The output that memory or Redis holds.
    pub(crate) async fn peek(&self, call: &mut Call) -> Option<S::Output> {
        self.prepare(call);
        while call.is_cached {
            let mut hit = call.find().await?;
            if let Some(output) = self.take(call, &mut hit) {
                call.serve(&hit);
                return Some(output);
            }
        }
        None
    }

    /// Decodes a hit, and tells the call whether it could.
    pub(super) fn take(&self, call: &mut Call, hit: &mut Hit) -> Option<S::Output> {
        let Some(output) = self.open(&hit.entry) else {
            call.reject(hit);
            return None;
        };
        call.accept(hit, &|entry| self.as_clone(&output, entry));
        Some(output)
    }
}
