//! The time that 200 annotated functions add to a debug build. Each has a value type of its own.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::report::{Better, Row};
use crate::timing::race;

const FUNCTIONS: usize = 200;
const PROGRAMS: [(&str, &str); 3] = [
    (
        "ours",
        r#"#[cache_runtime::cacheable(cluster = Project(id), ttl = "5m")]"#,
    ),
    (
        "cached",
        "#[cached::macros::concurrent_cached(max_size = 1000, ttl_secs = 300)]",
    ),
    ("plain", ""),
];

fn program(attribute: &str) -> String {
    let mut source = String::from(
        "#![allow(dead_code)]\n#[derive(cache_runtime::Cluster)] struct Project(u64);\n",
    );
    let mut calls = String::new();
    for n in 0..FUNCTIONS {
        source += &format!(
            "#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)] struct Row{n} {{ id: u64, name: String }}\n\
             {attribute} async fn read{n}(id: u64, page: u32) -> Result<Row{n}, String> {{ Ok(Row{n} {{ id, name: page.to_string() }}) }}\n"
        );
        calls += &format!("run(read{n}(1, 2));\n");
    }
    source
        + "fn run(call: impl Future) { let _ = std::hint::black_box::<std::pin::Pin<Box<dyn Future<Output = ()>>>>(Box::pin(async { call.await; })); }\n"
        + &format!("fn main() {{ {calls} }}")
}

fn build(root: &Path, name: &str, attribute: &str) -> Result<f64> {
    std::fs::write(root.join(format!("src/bin/{name}.rs")), program(attribute))?;
    let started = Instant::now();
    let mut cargo = Command::new("cargo");
    cargo
        .args(["build", "--quiet", "--bin", name])
        .current_dir(root)
        .env("CARGO_INCREMENTAL", "0");
    ensure!(cargo.status()?.success(), "{name} did not build");
    Ok(started.elapsed().as_secs_f64())
}

pub fn run(_: &[String]) -> Result<()> {
    let benches = Path::new(env!("CARGO_MANIFEST_DIR"));
    let root = benches.join("target/build-time");
    std::fs::create_dir_all(root.join("src/bin"))?;
    let manifest = format!(
        "[workspace]\n[package]\nname = \"build-time\"\nedition = \"2024\"\n[dependencies]\n\
         cache-runtime = {{ path = {:?} }}\ncached = {{ version = \"4.2\", features = [\"async\"] }}\n\
         serde = {{ version = \"1\", features = [\"derive\"] }}\n",
        benches.join("../cache-runtime"),
    );
    std::fs::write(root.join("Cargo.toml"), manifest)?;
    let [ours, cached, plain] = PROGRAMS.map(|(name, attribute)| {
        let root = &root;
        move || build(root, name, attribute).expect("the program builds")
    });
    let times = race(
        1,
        &[("ours", &ours), ("cached", &cached), ("plain", &plain)],
    );
    let added = [0, 1].map(|index| (times[index].0, times[index].1 - times[2].1));
    Row::print(
        "Debug build time added by 200 functions",
        "s",
        Better::Less,
        &added,
    );
    Ok(())
}
