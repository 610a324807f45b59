//! Caches a detail page, a list and statistics, renames a project, and gets all three fresh while
//! another project stays cached. With `REDIS_URL` set, it does the same on Redis.

mod database;

use std::fmt::Debug;
use std::time::Instant;

use anyhow::{Context, Result};
use cache_runtime::{Cache, Cluster, cacheable, evicts};
use database::{Database, Row};

/// Everything about one project.
#[derive(Cluster)]
struct Project(u64);

/// Everything that lists projects.
#[derive(Cluster)]
struct Catalog;

struct ProjectService {
    database: Database,
}

impl ProjectService {
    #[cacheable(cluster = Project(id), ttl = "5m", skip(self))]
    async fn detail(&self, id: u64) -> Result<Row> {
        self.database.find(id).await
    }

    #[cacheable(cluster = Catalog, ttl = "5m", skip(self))]
    async fn list(&self) -> Result<Vec<String>> {
        Ok(self.database.names().await)
    }

    #[cacheable(cluster = Project(id), ttl = "5m", skip(self))]
    async fn statistics(&self, id: u64) -> Result<String> {
        let row = self.database.find(id).await?;
        Ok(format!("{} has had {} name(s)", row.name, row.revision))
    }

    // One statement is one transaction, so an `Err` means that nothing changed.
    #[evicts(Project(id), Catalog, on = ok)]
    async fn rename(&self, id: u64, name: &str) -> Result<()> {
        self.database.rename(id, name).await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cache = match std::env::var("REDIS_URL") {
        Ok(url) if !url.trim().is_empty() => {
            println!("Caching in memory and on Redis.");
            let builder = Cache::builder().namespace("quickstart").redis(url);
            builder.connect().await.context("cannot use REDIS_URL")?
        }
        _ => {
            println!("Caching in memory. Set REDIS_URL to share the cache through Redis.");
            Cache::memory()
        }
    };
    cache.install()?;

    // The database starts afresh with each run, so what an earlier run cached must go.
    let service = ProjectService {
        database: Database::new(["Apollo", "Gemini"]),
    };
    cache.evict((Project::all(), Catalog)).await?;

    println!("\nThe first reads go to the database:");
    read_all(&service).await?;
    println!("\nThe same reads again:");
    read_all(&service).await?;

    service.rename(1, "Artemis").await?;
    println!(
        "\nAfter renaming project 1, its three pages are fresh and project 2 is still cached:"
    );
    read_all(&service).await?;

    Ok(cache.shutdown().await?)
}

async fn read_all(service: &ProjectService) -> Result<()> {
    let database = &service.database;
    show(database, "detail(1)", service.detail(1)).await?;
    show(database, "list()", service.list()).await?;
    show(database, "statistics(1)", service.statistics(1)).await?;
    show(database, "detail(2)", service.detail(2)).await
}

async fn show<T: Debug>(
    database: &Database,
    name: &str,
    call: impl Future<Output = Result<T>>,
) -> Result<()> {
    let (queries, started) = (database.queries(), Instant::now());
    let value = call.await?;
    let source = if database.queries() > queries {
        "database"
    } else {
        "cache"
    };
    println!(
        "  {name:<14} {source:<8} {:>8.1?}  {value:?}",
        started.elapsed()
    );
    Ok(())
}
