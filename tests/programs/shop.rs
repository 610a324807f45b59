//! A service of which there are two builds. They differ only in the constant `TAX`.

use cache_runtime::{Cache, cacheable};

fn with_tax(cents: u64) -> u64 {
    cents + crate::TAX
}

/// The price, and the process that computed it.
#[cacheable(cluster = none, ttl = "1h")]
async fn price(cents: u64) -> (u64, u32) {
    (with_tax(cents), std::process::id())
}

/// Takes a Redis URL, a namespace and perhaps a build id. Once its input ends, it prints a price and
/// whether that was loaded or a hit.
#[tokio::main(flavor = "current_thread")]
pub async fn run() -> Result<(), Box<dyn std::error::Error>> {
    std::io::read_to_string(std::io::stdin())?;
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let builder = Cache::builder().timeout(cache_tests::PATIENCE);
    let builder = match arguments.as_slice() {
        [url, namespace] => builder.redis(url).namespace(namespace),
        [url, namespace, id] => builder.redis(url).namespace(namespace).build_id(id),
        _ => return Err("expected a URL, a namespace and perhaps a build id".into()),
    };
    let cache = builder.connect().await?;
    let (price, process) = cache.scope(price(100)).await;
    let is_loaded = process == std::process::id();
    print!("{price} {}", if is_loaded { "loaded" } else { "hit" });
    Ok(cache.shutdown().await?)
}
