//! This process's log and metrics. Both are global, because the cache's own thread writes to them.

use std::io::Write;
use std::sync::LazyLock;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use parking_lot::Mutex;
use tracing_subscriber::fmt::format::FmtSpan;

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

static METRICS: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    let log = tracing_subscriber::fmt().with_ansi(false);
    let log = log.with_max_level(tracing::Level::TRACE);
    log.with_span_events(FmtSpan::CLOSE)
        .with_writer(|| Log)
        .init();
    PrometheusBuilder::new().install_recorder().unwrap()
});

pub fn start() {
    LazyLock::force(&METRICS);
}

/// The lines of the log, spans included, that have all of these words.
pub fn logged(words: &[&str]) -> Vec<String> {
    let log = String::from_utf8_lossy(&LOG.lock()).into_owned();
    let lines = log
        .lines()
        .filter(|line| words.iter().all(|word| line.contains(word)));
    lines.map(str::to_owned).collect()
}

pub fn exposition() -> String {
    METRICS.render()
}

/// The sum of a metric's series whose labels have all of these words, if there is such a series.
pub fn metric(name: &str, words: &[&str]) -> Option<f64> {
    let text = exposition();
    let series = text
        .lines()
        .filter_map(|line| line.strip_prefix(name)?.strip_prefix('{'));
    series
        .filter(|series| words.iter().all(|word| series.contains(word)))
        .map(|series| series.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .reduce(|a, b| a + b)
}

pub async fn await_metric(name: &str, words: &[&str], is_right: impl Fn(f64) -> bool) {
    let what = format!("{name} {words:?} has its value");
    cache_tests::eventually(&what, || async {
        metric(name, words).is_some_and(&is_right)
    })
    .await;
}
