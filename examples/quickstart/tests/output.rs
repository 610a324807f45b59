//! The program shows what the README says it does.

use std::process::{Command, Output};

use cache_tests::Redis;

fn run(redis_url: &str) -> Output {
    let mut program = Command::new(env!("CARGO_BIN_EXE_quickstart"));
    program.env("REDIS_URL", redis_url).output().unwrap()
}

fn tells_the_story(redis_url: &str, opening: &str) {
    let output = run(redis_url);
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.starts_with(opening), "{text}");
    let rows: Vec<_> = text.lines().filter(|line| line.starts_with(' ')).collect();
    let sources = rows.iter().filter_map(|row| row.split_whitespace().nth(1));
    let expected = [
        ["database"; 4],
        ["cache"; 4],
        ["database", "database", "database", "cache"],
    ];
    assert!(sources.eq(expected.concat()), "{text}");
    for (round, name) in rows.chunks(4).zip(["Apollo", "Apollo", "Artemis"]) {
        assert!(round[..3].iter().all(|row| row.contains(name)), "{text}");
        assert!(round[3].contains("Gemini"), "{text}");
    }
}

#[test]
fn in_memory_a_rename_refreshes_three_pages_and_spares_the_other_project() {
    tells_the_story("", "Caching in memory.");
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn on_redis_it_does_the_same_on_every_run() {
    let redis = Redis::start();
    for _ in 0..2 {
        tells_the_story(&redis.url(), "Caching in memory and on Redis.");
    }
    let keys: Vec<String> = redis.query(&["KEYS", "quickstart:1:*"]);
    assert_eq!(keys.len(), 4, "{keys:?}");
}

#[test]
fn a_bad_url_is_an_error_that_names_the_variable() {
    let output = run("http://127.0.0.1");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && complaint.contains("REDIS_URL"));
}
