use cache_runtime::cacheable;

#[cacheable(ttl = "5m")]
async fn no_cluster() {}

#[cacheable(clutser = none, ttl = "5m")]
async fn misspelt() {}

#[cacheable(cluster = none, ttl = "5m", sync_writes = true)]
async fn unknown() {}

#[cacheable("5m")]
async fn unnamed() {}

#[cacheable(cluster = none, ttl = "5m", ttl = "1h")]
async fn twice() {}

#[cacheable(cluster = none, ttl = "5m", version)]
async fn no_value() {}

#[cacheable(cluster = none, ttl = "5m", local = true)]
async fn flag_with_value() {}

#[cacheable(cluster = none, ttl = "5m", skip = self)]
async fn list_with_equals() {}

#[cacheable(cluster = none, ttl = "5m", overload = panic)]
async fn wrong_word() {}

#[cacheable(cluster = none, ttl = "5m", unless = true)]
async fn not_a_closure() {}

#[cacheable(cluster = none, ttl = "5m", codec = "json")]
async fn quoted_codec() {}

#[cacheable(cluster = none, ttl = "5m", local, codec = json)]
async fn local_codec() {}

#[cacheable(cluster = none, ttl = "5m", refresh = "80%", early = true)]
async fn early_refresh() {}

#[cacheable(cluster = none, ttl = "5m", entry = a::b)]
async fn entry() {}

#[cacheable(cluster = none, ttl = "5m", batch(id in ids))]
async fn batch() {}

#[cacheable(cluster = none, ttl = "5m", stale_if_error = "1m")]
async fn error_option() {}

#[cacheable(cluster = none, ttl = "5m", err_ttl = |error| error.ttl())]
async fn error_closure() {}

#[cacheable(cluster = none, ttl = "5m", overload = fail)]
async fn cannot_refuse() {}

fn main() {}
