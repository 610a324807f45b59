use cache_runtime::{Cluster, cacheable};

#[derive(Cluster)]
struct Project(u64);

#[cacheable(cluster = Project(id), ttl = "5m")]
async fn renamed_argument(project: u64) {}

fn main() {}
