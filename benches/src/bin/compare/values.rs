//! What all contenders cache.

use cache_runtime::Cluster;
use serde::{Deserialize, Serialize};

#[derive(Cluster)]
pub struct Project(pub u64);

/// About 1 KB when encoded, in 17 allocations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    pub id: u64,
    name: String,
    description: String,
    owner: Option<String>,
    archived: bool,
    counts: Vec<u32>,
    labels: Vec<Label>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Label {
    id: u64,
    name: String,
}

impl Detail {
    pub fn new(id: u64) -> Self {
        Self {
            id,
            name: format!("Project number {id}"),
            description: "What the project is about. ".repeat(16),
            owner: Some("owner@example.com".into()),
            archived: false,
            counts: (0..24).map(|n| n * 1000).collect(),
            labels: (0..12)
                .map(|n| Label {
                    id: id + n,
                    name: format!("The label number {n}"),
                })
                .collect(),
        }
    }
}
