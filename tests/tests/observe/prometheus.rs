//! The dashboard and the alerts, against a Prometheus that scrapes the `monitoring` example.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use cache_tests::{Port, Process, Prometheus, Redis, Role, eventually_blocking};
use serde_json::Value;

#[path = "../../../examples/monitoring/src/shop.rs"]
mod shop;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ops/alerts.yml");
const RULE_TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../ops/alerts.test.yml");
const DASHBOARD: &str = include_str!("../../../ops/dashboard.json");
const MANUAL: &str = include_str!("../../../docs/operations.md");

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words
        .filter(|word| word.starts_with("cache_") && *word != "cache_")
        .collect()
}

fn scrape(port: u16) -> String {
    let mut stream = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply.split_once("\r\n\r\n").unwrap().1.into()
}

#[test]
#[ignore = "needs promtool: run scripts/test"]
fn each_alert_fires_when_it_should_and_has_a_place_in_the_runbook() {
    assert!(Prometheus::promtool(&["test", "rules", RULE_TESTS]).contains("SUCCESS"));
    let [rules, tests] = [RULES, RULE_TESTS].map(|path| std::fs::read_to_string(path).unwrap());
    for (_, alert) in rules
        .lines()
        .filter_map(|line| line.split_once("- alert: "))
    {
        assert!(tests.contains(alert) && MANUAL.contains(alert), "{alert}");
    }
}

#[test]
#[ignore = "needs Redis and Prometheus: run scripts/test"]
fn every_query_has_an_answer_and_the_missing_eviction_raises_its_alert() {
    if let Some(role) = Role::current() {
        let (url, port) = (role.receive().unwrap(), role.receive().unwrap());
        let runtime = tokio::runtime::Runtime::new().unwrap();
        return runtime
            .block_on(shop::run(&url, port.parse().unwrap()))
            .unwrap();
    }
    let (redis, port) = (Redis::start(), Port::reserve());
    let mut example = Process::spawn("the example");
    example.send(redis.url());
    example.send(port.number());
    let prometheus = Prometheus::start(port.number(), RULES.as_ref());

    let alert = r#"ALERTS{alertname="CacheServedStaleValue", alertstate="firing"}"#;
    let has_fired = || prometheus.query(alert).contains("shop::price");
    eventually_blocking("the stale value raises its alert", has_fired);

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let targets = panels
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    for query in targets.map(|target| target["expr"].as_str().unwrap()) {
        let query = query.replace("$__rate_interval", "1m");
        let query = query.replace("$job", "app").replace("$cache", "shop");
        let has_answer = || prometheus.query(&query).contains("=>");
        eventually_blocking(&format!("{query} has an answer"), has_answer);
    }

    // A rule about a metric that does not exist would only stay silent.
    let exposition = scrape(port.number());
    let (real, rules) = (
        metric_names(&exposition),
        std::fs::read_to_string(RULES).unwrap(),
    );
    for name in metric_names(&rules).union(&metric_names(DASHBOARD)) {
        assert!(real.contains(name), "there is no {name}");
    }
    for (_, help) in exposition
        .lines()
        .filter_map(|line| line.split_once("# HELP "))
    {
        let name = help.split(' ').next().unwrap();
        assert!(
            MANUAL.contains(&format!("`{name}`")),
            "the manual lacks {name}"
        );
    }

    // The counters of `metrics` are whole numbers, so this one cannot be in promtool's base unit.
    let exposition = exposition.replace(
        "cache_reader_wait_milliseconds",
        "cache_reader_wait_seconds",
    );
    let mut lint = Command::new("promtool");
    let mut lint = lint
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    lint.stdin
        .take()
        .unwrap()
        .write_all(exposition.as_bytes())
        .unwrap();
    assert!(lint.wait().unwrap().success(), "promtool objects to a name");
}
