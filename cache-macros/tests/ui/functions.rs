use cache_runtime::{cacheable, evicts};

#[cacheable(cluster = none, ttl = "5m", stale = "1m")]
fn not_async(#[key(unordered)] ids: Vec<u64>) -> usize {
    ids.len()
}

fn its_caller_adds_no_error() -> usize {
    not_async(Vec::new())
}

#[cacheable(cluster = none, ttl = "5m")]
const fn constant() {}

#[evicts(None)]
struct NotAFunction;

trait Repository {
    #[cacheable(cluster = none, ttl = "5m", skip(self))]
    async fn without_a_body(&self);
}

fn main() {}
