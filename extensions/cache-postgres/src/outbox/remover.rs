//! Removing the rows whose evictions were delivered, in batches and off the writer's path.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::transaction::Delivery;
use parking_lot::Mutex;
use sqlx::PgPool;

use super::rows::{self, Rows};

/// How long rows gather before one statement deletes them.
const GATHER: Duration = Duration::from_millis(50);
/// For each namespace.
const MAX_WAITING: usize = 20_000;

/// A row that it fails to remove is only delivered a second time, by a relay.
#[derive(Debug)]
pub(super) struct Remover {
    pool: PgPool,
    waiting: Mutex<HashMap<String, Vec<i64>>>,
    /// Held by the task that deletes.
    turn: tokio::sync::Mutex<()>,
}

impl Remover {
    pub fn new(pool: PgPool) -> Self {
        Self {
            pool,
            waiting: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        }
    }

    pub async fn remove(self: Arc<Self>, rows: Rows, delivery: Delivery) {
        if !delivery.confirmed().await {
            return;
        }
        self.add(rows);
        // Rows can arrive just as the turn is given up, so look again afterwards.
        while !self.waiting.lock().is_empty() {
            let Ok(_turn) = self.turn.try_lock() else {
                return;
            };
            tokio::time::sleep(GATHER).await;
            let batch = std::mem::take(&mut *self.waiting.lock());
            for (namespace, ids) in batch {
                if let Err(error) = rows::delete(&self.pool, &namespace, &ids).await {
                    tracing::debug!(namespace, %error, "delivered outbox rows are left to a relay");
                }
            }
        }
    }

    fn add(&self, rows: Rows) {
        let mut waiting = self.waiting.lock();
        for (namespace, id) in rows.0 {
            let ids = waiting.entry(namespace).or_default();
            if ids.len() < MAX_WAITING {
                ids.push(id);
            }
        }
    }
}
