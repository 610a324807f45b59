//! Random requests over the sample data, few enough in kind that most reads repeat.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::client::Request;

/// A project, and ids that lie in it.
pub struct Place {
    group: u8,
    project: u8,
    /// The id of a model, and of its label set.
    model: u8,
    prediction: u8,
}

impl Place {
    pub fn random(rng: &mut Rng) -> Self {
        let model = rng.u8(1..=12);
        Self {
            group: model.div_ceil(6),
            project: model.div_ceil(2),
            model,
            // Now and then one that is added later, here or elsewhere.
            prediction: if rng.u8(..5) == 0 {
                rng.u8(49..60)
            } else {
                model * 4 - rng.u8(..4)
            },
        }
    }

    /// Every read of this place.
    pub fn reads(&self, rng: &mut Rng) -> Vec<Request> {
        let Self {
            group,
            project,
            model,
            prediction,
        } = self;
        let mut pick = |queries: &[&'static str]| *rng.choice(queries).unwrap();
        let projects = pick(&[
            "",
            "trashed=true",
            "search=S",
            "search=%25",
            "per_page=2&page=2",
        ]);
        let models = pick(&["", "status=ready", "per_page=1"]);
        let predictions = pick(&["", "reviewed=true", "per_page=2&page=2"]);
        let paths = [
            "/workspace".into(),
            format!("/groups/{group}/projects?{projects}"),
            format!("/projects/{project}"),
            format!("/projects/{project}/statistics"),
            format!("/projects/{project}/progress"),
            format!("/projects/{project}/snapshot-candidates"),
            format!("/projects/{project}/label-sets/{model}"),
            format!("/projects/{project}/models?{models}"),
            format!("/projects/{project}/models/{model}"),
            format!("/projects/{project}/models/{model}/inputs"),
            format!("/projects/{project}/models/{model}/evaluation"),
            format!("/projects/{project}/models/{model}/predictions?{predictions}"),
            format!("/projects/{project}/predictions/{prediction}"),
        ];
        let read = |path| Request {
            user: user(rng),
            ..Request::get(path)
        };
        paths.map::<_, Request>(read).into()
    }

    pub fn write(&self, rng: &mut Rng) -> Request {
        let Self {
            group,
            project,
            model,
            prediction,
        } = self;
        let names = ["Signs", " Cats ", "100% o'clock", "표지판", "Label 1", ""];
        let name = rng.choice(names);
        let here = format!("/projects/{project}");
        let (method, path, body) = match rng.u8(..16) {
            0..2 => ("PATCH", here, json!({ "name": name })),
            2..5 => {
                let path = format!("{here}/label-items/{}", model * 3 - rng.u8(..3));
                (
                    "PUT",
                    path,
                    json!({ "name": name, "approved": rng.u8(..3) > 0 }),
                )
            }
            5..7 => {
                let status = rng.choice(["queued", "training", "ready", "failed"]);
                (
                    "PATCH",
                    format!("{here}/models/{model}"),
                    json!({ "status": status }),
                )
            }
            7..9 => (
                "DELETE",
                format!("{here}/predictions/{prediction}"),
                Value::Null,
            ),
            9 => {
                let correct = rng.choice([None, Some(false), Some(true)]).flatten();
                let path = format!("{here}/models/{model}/predictions");
                ("POST", path, json!({ "label": name, "correct": correct }))
            }
            10 => (
                "POST",
                format!("/groups/{group}/trash"),
                json!([project, rng.u8(1..=7)]),
            ),
            11..13 => (
                "DELETE",
                format!("/groups/{group}/trash"),
                json!([1, 2, 3, 4, 5, 6]),
            ),
            13 => ("POST", format!("{here}/views"), Value::Null),
            _ => {
                let role = rng.choice(["outsider", "viewer", "editor"]);
                let path = format!("/groups/{group}/members/{}", rng.u8(2..=4));
                ("PUT", path, json!({ "role": role }))
            }
        };
        Request {
            user: user(rng),
            method,
            path,
            body,
        }
    }
}

/// Mostly user 1, whose roles never change.
fn user(rng: &mut Rng) -> u8 {
    if rng.u8(..4) == 0 { rng.u8(2..=4) } else { 1 }
}
