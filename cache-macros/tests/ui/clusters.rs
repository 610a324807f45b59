use cache_runtime::{Cluster, cacheable};

#[derive(Cluster)]
struct Project(u64);


#[cacheable(cluster = Project(id), ttl = "5m")]
async fn wrong_id_type(id: u32) {}

#[cacheable(cluster = "project", ttl = "5m")]
async fn string() {}

#[cacheable(cluster = (Project(id), id), ttl = "5m")]
async fn bare_id(id: u64) {}

#[derive(Cluster)]
struct NoDisplay(Vec<u8>);

#[derive(Cluster)]
enum NotAStruct {}

#[derive(Cluster)]
#[cluster(strickt)]
struct Misspelt;

#[derive(Cluster)]
#[cluster(name = "")]
struct Nameless;

fn main() {}
