//! The upgrade test's service, as the last release of format 1 runs it.

#[allow(dead_code, reason = "the test uses the rest")]
#[path = "../tests/upgrade/pod.rs"]
mod pod;

fn main() {
    pod::play(&cache_tests::Role::current().expect("the upgrade test starts this program"));
}
