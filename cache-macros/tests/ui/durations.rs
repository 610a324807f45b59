use cache_runtime::cacheable;

#[cacheable(cluster = none)]
async fn missing() {}

#[cacheable(cluster = none, ttl = 300)]
async fn bare_number() {}

#[cacheable(cluster = none, ttl = "300")]
async fn unitless() {}

#[cacheable(cluster = none, ttl = 5m)]
async fn unquoted() {}

#[cacheable(cluster = none, ttl = "0s")]
async fn zero() {}

#[cacheable(cluster = none, ttl = "400 days")]
async fn too_long() {}

#[cacheable(cluster = none, ttl = "1 fortnight")]
async fn unknown_unit() {}

#[cacheable(cluster = none, ttl = "5m", refresh = "120%")]
async fn share() {}

#[cacheable(cluster = none, ttl = "5m", wait = |value| value)]
async fn closure() {}

fn main() {}
