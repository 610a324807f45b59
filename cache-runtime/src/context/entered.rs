//! The caches that tests have entered, each of which is the default on its test's thread and runtime.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use parking_lot::RwLock;
use tokio::runtime::{self, Handle};

use crate::Cache;

static TESTS: RwLock<Vec<Test>> = RwLock::new(Vec::new());
/// Whether `TESTS` has any, so that other programs never take its lock.
static ANY: AtomicBool = AtomicBool::new(false);

struct Test {
    thread: ThreadId,
    runtime: Option<runtime::Id>,
    cache: Cache,
}

pub(crate) fn add(cache: &Cache) {
    let mut tests = TESTS.write();
    tests.push(Test {
        thread: thread::current().id(),
        runtime: Handle::try_current().ok().map(|runtime| runtime.id()),
        cache: cache.clone(),
    });
    ANY.store(true, Relaxed);
}

pub(crate) fn remove(cache: &Cache) {
    let mut tests = TESTS.write();
    tests.retain(|test| !test.cache.is(cache));
    ANY.store(!tests.is_empty(), Relaxed);
}

#[inline]
pub(super) fn any() -> bool {
    ANY.load(Relaxed)
}

/// The thread decides first, because tests may share a runtime.
#[cold]
pub(super) fn current() -> Option<Cache> {
    let (tests, thread) = (TESTS.read(), thread::current().id());
    let test = tests
        .iter()
        .rfind(|test| test.thread == thread)
        .or_else(|| {
            let runtime = Some(Handle::try_current().ok()?.id());
            tests.iter().rfind(|test| test.runtime == runtime)
        });
    test.map(|test| test.cache.clone())
}
