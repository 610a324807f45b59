//! Lists, a page at a time.

use std::num::{NonZeroU8, NonZeroU16};

use cache_runtime::CacheKey;
use serde::{Deserialize, Serialize};

#[derive(CacheKey, Clone, Copy, Deserialize)]
#[serde(default)]
pub struct Paging {
    page: NonZeroU16,
    per_page: NonZeroU8,
}

impl Default for Paging {
    fn default() -> Self {
        Self {
            page: NonZeroU16::MIN,
            per_page: const { NonZeroU8::new(20).unwrap() },
        }
    }
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub has_more: bool,
}

impl Paging {
    /// One row more than a page, which shows whether another page follows.
    pub(super) fn limit(self) -> i64 {
        i64::from(self.per_page.get()) + 1
    }

    pub(super) fn offset(self) -> i64 {
        i64::from(self.page.get() - 1) * i64::from(self.per_page.get())
    }

    pub(super) fn page<R, T: From<R>>(self, rows: Vec<R>) -> Page<T> {
        let size = self.per_page.get().into();
        Page {
            has_more: rows.len() > size,
            items: rows.into_iter().take(size).map(T::from).collect(),
        }
    }
}
