//! Customers read prices, their views are counted, and now and then a price changes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use cache_runtime::write_behind::Batch;
use cache_runtime::{Cache, Cluster, cacheable, evicts};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

static PRICES: [AtomicU64; 8] = [const { AtomicU64::new(100) }; 8];

#[derive(Cluster)]
struct Product(usize);

#[cacheable(cluster = Product(id), ttl = "5m")]
async fn price(id: usize) -> u64 {
    sleep(Duration::from_millis(2)).await;
    PRICES[id].load(Relaxed)
}

#[evicts(Product(id))]
async fn raise_price(id: usize) {
    PRICES[id].fetch_add(1, Relaxed);
}

/// The mistake: this lacks `#[evicts(Product(id))]`. Other writes evict products, so the audit
/// passes. Sampling finds it.
async fn discount(id: usize) {
    PRICES[id].store(fastrand::u64(50..100), Relaxed);
}

async fn save_views(_: Batch<usize, u64>) -> std::io::Result<()> {
    sleep(Duration::from_millis(2)).await;
    Ok(())
}

pub async fn run(redis: &str, port: u16) -> anyhow::Result<()> {
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let builder = Cache::builder().namespace("shop").redis(redis);
    // Far more eager than a real service needs, so that the mistake shows within seconds.
    let builder = builder.sample(0.2).sample_grace(Duration::from_secs(2));
    // This one stands in for a second process, so that writes have a reader to wait for.
    let other = builder.clone().connect_lazy()?;
    let cache = builder.connect_lazy()?;
    cache.install()?;
    let views = cache.write_behind("views");
    let views = views.start(|sum, more| *sum += more, save_views).await?;

    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = timeout(Duration::from_secs(5), answer(stream, &metrics)).await;
        }
    });
    loop {
        for _ in 0..50 {
            let id = fastrand::usize(..PRICES.len());
            price(id).await;
            // While Redis is away, the shop goes on and its views are not counted.
            let _ = views.push(id, 1).await;
            sleep(Duration::from_millis(10)).await;
        }
        other.scope(price(1)).await;
        raise_price(fastrand::usize(1..PRICES.len())).await;
        discount(0).await;
    }
}

/// In a real service, this is a route of its web framework.
async fn answer(stream: TcpStream, metrics: &PrometheusHandle) -> std::io::Result<()> {
    let mut request = BufReader::new(stream).lines();
    while request
        .next_line()
        .await?
        .is_some_and(|line| !line.is_empty())
    {}
    metrics.run_upkeep();
    let reply = "HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n";
    let reply = reply.to_owned() + &metrics.render();
    request.get_mut().write_all(reply.as_bytes()).await
}
