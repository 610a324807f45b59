use cache_runtime::{Cluster, evicts};

#[derive(Cluster)]
struct Project(u64);

#[evicts(on = ok)]
async fn no_target() {}

#[evicts("project:1")]
async fn string() {}

#[evicts(format!("project:{}", 1))]
async fn formatted() {}

#[evicts(cluster = Project(1))]
async fn named() {}

#[evicts(Project(1), again_afer = "1s")]
async fn misspelt() {}

#[evicts(Project(1), again_after = 2)]
async fn unitless() {}

#[evicts(Project(1), on = success)]
async fn wrong_outcome() {}

#[evicts(Project(1), on = ok)]
async fn on_ok_without_result() {}

#[evicts(|_| 7_u64)]
async fn not_from_output() {}

#[evicts(Project(1), refill = string().await)]
async fn awaited_refill() {}

#[evicts(Project(1))]
async fn keyed(#[key(display)] _id: u64) {}

#[evicts(Project(1))]
async fn lazy() -> Result<impl Future<Output = ()>, ()> {
    Ok(std::future::ready(()))
}

fn main() {}
