use cache_runtime::cacheable;

struct Service;
struct Pool;

impl Service {
    #[cacheable(cluster = none, ttl = "5m")]
    async fn unkeyed_self(&self) {}

    #[cacheable(cluster = none, ttl = "5m", skip(self))]
    async fn unkeyed_argument(&self, pool: &Pool) {}

    #[cacheable(cluster = none, ttl = "5m", skip(self), key(Some(Pool)))]
    async fn unkeyed_expression(&self) {}

    #[cacheable(cluster = none, ttl = "5m", skip(self, _pol))]
    async fn skips_no_argument(&self, _pool: &Pool) {}

    #[cacheable(cluster = none, ttl = "5m", skip(self.pool))]
    async fn skips_a_field(&self) {}

    #[cacheable(cluster = none, ttl = "5m", skip(self, self))]
    async fn skips_twice(&self) {}
}

#[cacheable(cluster = none, ttl = "5m", skip(_ids))]
async fn skipped_and_keyed(#[key(unordered)] _ids: Vec<u64>) {}

#[cacheable(cluster = none, ttl = "5m")]
async fn unknown_way(#[key(sorted)] _ids: Vec<u64>) {}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Label;

#[cacheable(cluster = none, ttl = "5m", shared)]
async fn unshareable_key(label: Label) {}

#[cacheable(cluster = none, ttl = "5m")]
async fn shows_more_than_text(name: impl AsRef<str> + Iterator) {}

fn main() {}
