//! The `GET` handlers.

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::IntoResponse;

use super::context::Caller;
use crate::domain::access::Role::Viewer;
use crate::domain::{Paging, labels, models, predictions, projects, views, workspace};
use crate::{Error, Id, Result};

pub async fn workspace(caller: Caller) -> Result<impl IntoResponse> {
    let (app, is_visible) = caller.groups().await?;
    let tree = workspace::tree(&app.db).await?;
    let visible = tree.iter().filter(|branch| is_visible(branch.group));
    Ok(Json(Vec::from_iter(visible.cloned())))
}

pub async fn projects(
    caller: Caller,
    Path(group): Path<Id>,
    Query(filter): Query<projects::Filter>,
    Query(paging): Query<Paging>,
) -> Result<impl IntoResponse> {
    let app = caller.in_group(group, Viewer).await?;
    Ok(Json(projects::list(&app.db, group, &filter, paging).await?))
}

pub async fn project(caller: Caller, Path(project): Path<Id>) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(projects::detail(&app.db, project).await?))
}

pub async fn views(caller: Caller, Path(project): Path<Id>) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(views::count(&app.db, project).await?))
}

pub async fn statistics(caller: Caller, Path(project): Path<Id>) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(labels::statistics(&app.db, project).await?))
}

pub async fn snapshot_candidates(
    caller: Caller,
    Path(project): Path<Id>,
) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(labels::snapshot_candidates(&app.db, project).await?))
}

pub async fn label_set(
    caller: Caller,
    Path((project, id)): Path<(Id, Id)>,
) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(labels::detail(&app.db, project, id).await?))
}

pub async fn progress(caller: Caller, Path(project): Path<Id>) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(models::progress(&app.db, project).await?))
}

pub async fn models(
    caller: Caller,
    Path(project): Path<Id>,
    Query(filter): Query<models::Filter>,
    Query(paging): Query<Paging>,
) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(models::list(&app.db, project, &filter, paging).await?))
}

pub async fn model(
    caller: Caller,
    Path((project, id)): Path<(Id, Id)>,
) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(models::detail(&app.db, project, id).await?))
}

pub async fn model_inputs(
    caller: Caller,
    Path((project, id)): Path<(Id, Id)>,
) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(models::inputs(&app.db, project, id).await?))
}

pub async fn evaluation(
    caller: Caller,
    Path((project, id)): Path<(Id, Id)>,
) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(predictions::evaluation(&app.db, project, id).await?))
}

pub async fn predictions(
    caller: Caller,
    Path((project, id)): Path<(Id, Id)>,
    Query(filter): Query<predictions::Filter>,
    Query(paging): Query<Paging>,
) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    Ok(Json(
        predictions::list(&app.db, project, id, &filter, paging).await?,
    ))
}

pub async fn prediction(
    caller: Caller,
    Path((project, id)): Path<(Id, Id)>,
) -> Result<impl IntoResponse> {
    let app = caller.in_project(project, Viewer).await?;
    let found = predictions::detail(&app.db, project, id).await?;
    found.map(Json).ok_or(Error::NotFound)
}
