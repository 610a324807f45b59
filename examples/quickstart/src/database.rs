//! Stands in for a database: slow, and it counts its queries.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub revision: u32,
}

pub struct Database {
    rows: Mutex<BTreeMap<u64, Row>>,
    queries: AtomicUsize,
}

impl Database {
    pub fn new(names: [&str; 2]) -> Self {
        let rows = names.map(|name| Row {
            name: name.into(),
            revision: 1,
        });
        Self {
            rows: Mutex::new((1..).zip(rows).collect()),
            queries: AtomicUsize::new(0),
        }
    }

    pub fn queries(&self) -> usize {
        self.queries.load(Relaxed)
    }

    pub async fn find(&self, id: u64) -> Result<Row> {
        self.query()
            .await
            .get(&id)
            .cloned()
            .context("no such project")
    }

    pub async fn names(&self) -> Vec<String> {
        self.query()
            .await
            .values()
            .map(|row| row.name.clone())
            .collect()
    }

    pub async fn rename(&self, id: u64, name: &str) -> Result<()> {
        let mut rows = self.query().await;
        let row = rows.get_mut(&id).context("no such project")?;
        *row = Row {
            name: name.into(),
            revision: row.revision + 1,
        };
        Ok(())
    }

    async fn query(&self) -> MutexGuard<'_, BTreeMap<u64, Row>> {
        self.queries.fetch_add(1, Relaxed);
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.rows.lock().await
    }
}
