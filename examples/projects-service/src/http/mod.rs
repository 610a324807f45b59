//! The routes.

mod context;
mod reads;
mod visible;
mod writes;

use axum::Router;
use axum::routing::{get, post, put};

use context::App;
pub use context::Services;

pub fn routes() -> Router<App> {
    let group = Router::new()
        .route("/projects", get(reads::projects))
        .route("/members/{id}", put(writes::set_role))
        .route("/trash", post(writes::trash).delete(writes::restore));
    let model = Router::new()
        .route("/", get(reads::model).patch(writes::set_status))
        .route("/inputs", get(reads::model_inputs))
        .route("/evaluation", get(reads::evaluation))
        .route(
            "/predictions",
            get(reads::predictions).post(writes::add_prediction),
        );
    let project = Router::new()
        .route("/", get(reads::project).patch(writes::rename))
        .route("/statistics", get(reads::statistics))
        .route("/progress", get(reads::progress))
        .route("/snapshot-candidates", get(reads::snapshot_candidates))
        .route("/views", get(reads::views).post(writes::view))
        .route("/label-sets/{id}", get(reads::label_set))
        .route("/label-items/{id}", put(writes::edit_label_item))
        .route(
            "/predictions/{id}",
            get(reads::prediction).delete(writes::delete_prediction),
        )
        .route("/models", get(reads::models))
        .nest("/models/{id}", model);
    Router::new()
        .route("/workspace", get(reads::workspace))
        .nest("/groups/{group}", group)
        .nest("/projects/{project}", project)
}
