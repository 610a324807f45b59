//! The fleet benchmark's processes, as the last release of format 1 runs them.

#[path = "../../benches/src/bin/fleet/pod.rs"]
mod pod;

fn main() {
    pod::play(&cache_tests::Role::current().expect("the fleet benchmark starts this program"));
}
