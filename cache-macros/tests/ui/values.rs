use cache_runtime::cacheable;

struct Opaque;

#[derive(Clone)]
struct Handle;

#[derive(serde::Serialize, serde::Deserialize)]
struct Incomparable;

#[cacheable(cluster = none, ttl = "5m")]
async fn neither_clone_nor_serializable() -> std::io::Result<Vec<Opaque>> {
    Ok(Vec::new())
}

#[cacheable(cluster = none, ttl = "5m")]
async fn not_comparable() -> Incomparable {
    Incomparable
}

#[cacheable(cluster = none, ttl = "5m", local)]
async fn not_clone() -> Opaque {
    Opaque
}

#[cacheable(cluster = none, ttl = "5m", shared)]
async fn not_shareable() -> Handle {
    Handle
}

#[cacheable(cluster = none, ttl = "5m", err_ttl = |_| None)]
async fn error_not_serializable() -> Result<u32, Opaque> {
    Ok(7)
}

fn main() {}
