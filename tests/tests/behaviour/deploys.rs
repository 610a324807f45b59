//! Real executables side by side: which of them share entries.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::world::{REDIS, Tier, World};

const OLD: &str = env!("CARGO_BIN_EXE_shop-build");
const NEW: &str = env!("CARGO_BIN_EXE_shop_build");

/// The program waits to connect until [`finish`].
fn start(program: impl AsRef<Path>, world: &World, build_id: Option<&str>) -> Child {
    let mut command = Command::new(program.as_ref());
    command
        .args([&REDIS.url(), &world.namespace])
        .args(build_id);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command.spawn().unwrap()
}

fn finish(program: Child) -> String {
    String::from_utf8(program.wait_with_output().unwrap().stdout).unwrap()
}

/// Another process writes the copy, since a child forked by another test could inherit the open file
/// and so keep it from being run.
fn copy(from: &str, to: &Path) {
    assert!(
        Command::new("cp")
            .arg(from)
            .arg(to)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_build_that_changes_only_a_helper_serves_its_own_results() {
    let world = World::new(Tier::Redis);
    let answers = [OLD, NEW, OLD, NEW].map(|program| finish(start(program, &world, None)));
    assert_eq!(answers, ["110 loaded", "120 loaded", "110 hit", "120 hit"]);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_fixed_build_id_carries_entries_over_a_deploy() {
    let world = World::new(Tier::Redis);
    let answers = [OLD, NEW].map(|program| finish(start(program, &world, Some("1"))));
    assert_eq!(answers, ["110 loaded", "110 hit"]);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_copy_of_an_executable_shares_its_entries_even_if_a_deploy_replaces_the_file() {
    let (world, directory) = (World::new(Tier::Redis), tempfile::tempdir().unwrap());
    let [installed, next] = ["shop", "next"].map(|name| directory.path().join(name));
    copy(OLD, &installed);
    copy(NEW, &next);
    let running = start(&installed, &world, None);
    std::fs::rename(next, &installed).unwrap();
    assert_eq!(finish(start(&installed, &world, None)), "120 loaded");
    assert_eq!(finish(start(OLD, &world, None)), "110 loaded");
    assert_eq!(finish(running), "110 hit");
}
