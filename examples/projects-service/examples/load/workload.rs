//! Requests whose responses show whether they are stale: each write puts a version in a name.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde_json::json;

use crate::client::{Client, Request};

/// A row that is written, with the reads around it.
pub struct Subject {
    method: &'static str,
    pub path: String,
    /// The reads that its write changes. The first two show its name.
    pub changes: Vec<String>,
    /// The reads beside it, which no write changes.
    spares: Vec<String>,
    /// The version of the last write that has returned.
    version: AtomicU64,
    /// Makes the writes commit in the order of their versions.
    turn: Mutex<()>,
}

/// The name and the first label item of each sample project.
pub fn subjects() -> impl Iterator<Item = Subject> {
    let subject = |method, path, changes, spares| Subject {
        method,
        path,
        changes,
        spares,
        version: AtomicU64::new(0),
        turn: Mutex::new(()),
    };
    (1..=6u32).flat_map(move |id| {
        let (project, first) = (format!("/projects/{id}"), id * 2 - 1);
        let model = format!("{project}/models/{first}");
        let mut lists = vec![
            project.clone(),
            format!("/groups/{}/projects", id.div_ceil(3)),
        ];
        lists.extend((id % 2 == 1).then(|| "/workspace".into()));
        let models = vec![format!("{project}/models"), format!("{project}/progress")];
        let item = format!("{project}/label-items/{}", first * 3 - 2);
        let labels = vec![
            format!("{project}/label-sets/{first}"),
            format!("{model}/inputs"),
            format!("{project}/statistics"),
        ];
        let predictions = vec![
            format!("{model}/predictions"),
            format!("{model}/evaluation"),
        ];
        [
            subject("PATCH", project, lists, models),
            subject("PUT", item, labels, predictions),
        ]
    })
}

impl Subject {
    pub fn write(&self, client: &Client) {
        let _turn = self.turn.lock().unwrap();
        let version = self.version.load(SeqCst) + 1;
        let body = json!({ "name": format!("{} v{version}", self.path), "approved": true });
        assert_eq!(
            client.send(&Request::new(self.method, &self.path, body)).0,
            204
        );
        self.version.store(version, SeqCst);
    }

    /// Returns whether the response lacks a write that had returned before the request was sent.
    pub fn read_is_stale(&self, client: &Client) -> bool {
        let choice = fastrand::usize(..self.changes.len() + self.spares.len());
        let path = self.changes.iter().chain(&self.spares).nth(choice).unwrap();
        let expected = self.version.load(SeqCst);
        let (status, body) = client.send(&Request::get(path));
        assert_eq!(status, 200, "{path}");
        let shown = body.split_once(&format!("{} v", self.path));
        let shown = shown.and_then(|(_, rest)| rest.split('"').next()?.parse().ok());
        choice < 2 && shown.unwrap_or(0) < expected
    }
}
