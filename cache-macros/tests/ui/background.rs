use cache_runtime::cacheable;

struct Service;

impl Service {
    #[cacheable(cluster = none, ttl = "5m", stale = "1m", skip(self))]
    async fn borrowed(&self) {}

    #[cacheable(cluster = none, ttl = "5m", stale = "1m", skip(self))]
    async fn exclusive(&mut self) {}
}

#[cacheable(cluster = none, ttl = "5m", refresh = "80%", skip(service))]
async fn owned(service: Service) {}

#[cacheable(cluster = none, ttl = "5m", refresh = "80%")]
async fn still_borrows(_names: &[&str]) {}

fn main() {}
