//! Requests whose responses show whether they are stale: each write puts a version in a name.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    /// The six sample projects, equally often, for one user.
    Sample,
    /// The projects of `large.sql`, by Zipf's law, each for the editor of its group.
    Large,
}

/// A row that is written, with the reads around it.
pub struct Subject {
    pub user: u32,
    /// How often it is chosen, in proportion to the others.
    pub weight: f64,
    pub method: &'static str,
    pub path: String,
    pub pages: Vec<Page>,
    /// The version of the last write that has returned.
    version: AtomicU64,
    /// Makes the writes commit in the order of their versions.
    turn: Mutex<()>,
}

pub struct Page {
    pub path: String,
    /// The text before the subject's version, if this page shows it.
    marker: Option<String>,
}

impl Workload {
    /// The name and the first label item of each project.
    pub fn subjects(self) -> Vec<Subject> {
        let projects = if self == Self::Sample { 6 } else { 2100 };
        (1..=projects).flat_map(|id| self.of_project(id)).collect()
    }

    fn of_project(self, id: u32) -> [Subject; 2] {
        let (project, group, first) = (format!("/projects/{id}"), id.div_ceil(3), id * 2 - 1);
        let (user, weight) = match self {
            Self::Sample => (1, 1.0),
            Self::Large => (group + 2, 1.0 / f64::from(id)),
        };
        let subject = |method, path: String, showing: Vec<String>, others: Vec<String>| {
            let showing = showing
                .into_iter()
                .map(|page| (page, Some(format!("{path} v"))));
            let pages = showing.chain(others.into_iter().map(|page| (page, None)));
            Subject {
                user,
                weight,
                method,
                pages: pages.map(|(path, marker)| Page { path, marker }).collect(),
                path,
                version: AtomicU64::new(0),
                turn: Mutex::new(()),
            }
        };

        let mut lists = vec![project.clone(), format!("/groups/{group}/projects")];
        let is_pinned = self == Self::Sample && id % 2 == 1;
        lists.extend(is_pinned.then(|| "/workspace".into()));
        let models = vec![format!("{project}/models"), format!("{project}/progress")];

        let item = format!("{project}/label-items/{}", first * 3 - 2);
        let model = format!("{project}/models/{first}");
        let labels = vec![
            format!("{project}/label-sets/{first}"),
            format!("{model}/inputs"),
        ];
        let figures = vec![
            format!("{project}/statistics"),
            format!("{model}/predictions"),
            format!("{model}/evaluation"),
        ];
        [
            subject("PATCH", project, lists, models),
            subject("PUT", item, labels, figures),
        ]
    }
}

impl Subject {
    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    /// Waits until the write before it has returned.
    pub async fn next_write(&self) -> Write<'_> {
        Write {
            _turn: self.turn.lock().await,
            subject: self,
        }
    }

    pub fn blocking_next_write(&self) -> Write<'_> {
        Write {
            _turn: self.turn.blocking_lock(),
            subject: self,
        }
    }
}

/// The write of a subject's next version.
pub struct Write<'a> {
    subject: &'a Subject,
    _turn: MutexGuard<'a, ()>,
}

impl Write<'_> {
    pub fn body(&self) -> Value {
        let name = format!("{} v{}", self.subject.path, self.subject.version() + 1);
        json!({ "name": name, "approved": true })
    }

    pub fn returned(self) {
        self.subject.version.fetch_add(1, SeqCst);
    }
}

impl Page {
    /// Whether this page's body shows its subject from before that version.
    pub fn is_older(&self, body: &str, version: u64) -> bool {
        self.marker.as_ref().is_some_and(|marker| {
            let shown = body.split_once(marker);
            let shown = shown.and_then(|(_, rest)| rest.split('"').next()?.parse().ok());
            shown.unwrap_or(0) < version
        })
    }
}
