//! What the caches of this process log. They do so on their own thread, so all tests share it.

use std::io::{self, Write};
use std::sync::Once;

use cache_runtime::Builder;
use cache_tests::eventually;
use parking_lot::Mutex;

static TEXT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Sink;

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        TEXT.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines about one namespace, which no other test may use.
pub struct Log(pub &'static str);

impl Log {
    pub fn builder(&self, url: &str) -> Builder {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| tracing_subscriber::fmt().with_writer(|| Sink).init());
        crate::service::builder(url).namespace(self.0)
    }

    pub fn lines(&self, containing: &str) -> Vec<String> {
        let text = String::from_utf8_lossy(&TEXT.lock()).into_owned();
        let is_wanted = |line: &&str| line.contains(self.0) && line.contains(containing);
        text.lines().filter(is_wanted).map(String::from).collect()
    }

    pub async fn until(&self, text: &str) {
        let has_it = || async { !self.lines(text).is_empty() };
        eventually(&format!("the log says {text:?}"), has_it).await;
    }
}
