//! Serves metrics at <http://127.0.0.1:9464/metrics>, for the dashboard and the alerts in `ops/`.
//!
//! ```sh
//! cargo run -p monitoring -- redis://127.0.0.1
//! ```

mod shop;

use anyhow::Context;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let url = std::env::args().nth(1);
    let url = url.context("expected a Redis URL, such as redis://127.0.0.1")?;
    tracing_subscriber::fmt().init();
    println!("{}", cache_runtime::audit());
    shop::run(&url, 9464).await
}
