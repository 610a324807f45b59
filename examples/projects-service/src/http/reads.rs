//! The `GET` handlers. A cached one keeps its finished response, which inherits the clusters of the
//! domain's reads inside it. It is `local` because those reads are in Redis already.

use axum::Json;
use axum::extract::{Path, Query};
use axum::response::IntoResponse;
use cache_runtime::cacheable;
use serde::Deserialize;

use super::context::Caller;
use super::visible::{VisibleGroup, VisibleProject};
use crate::domain::{Paging, labels, models, predictions, projects, views, workspace};
use crate::{Error, Id, Result};

/// The label set, model or prediction in the path.
#[derive(Deserialize)]
pub struct Item {
    id: Id,
}

/// Each user sees other groups, so only the tree is cached, and not the response.
pub async fn workspace(caller: Caller) -> Result<impl IntoResponse> {
    let (app, is_visible) = caller.groups().await?;
    let tree = workspace::tree(&app.db).await?;
    let visible = tree.iter().filter(|branch| is_visible(branch.group));
    Ok(Json(Vec::from_iter(visible.cloned())))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn projects(
    group: VisibleGroup,
    Query(filter): Query<projects::Filter>,
    Query(paging): Query<Paging>,
) -> Result<impl IntoResponse> {
    let page = projects::list(&group.db, group.id, &filter, paging).await?;
    Ok(Json(page))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn project(project: VisibleProject) -> Result<impl IntoResponse> {
    Ok(Json(projects::detail(&project.db, project.id).await?))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn views(project: VisibleProject) -> Result<impl IntoResponse> {
    Ok(Json(views::count(&project.db, project.id).await?))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn statistics(project: VisibleProject) -> Result<impl IntoResponse> {
    Ok(Json(labels::statistics(&project.db, project.id).await?))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn snapshot_candidates(project: VisibleProject) -> Result<impl IntoResponse> {
    let label_sets = labels::snapshot_candidates(&project.db, project.id).await?;
    Ok(Json(label_sets))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn label_set(
    project: VisibleProject,
    Path(Item { id }): Path<Item>,
) -> Result<impl IntoResponse> {
    Ok(Json(labels::detail(&project.db, project.id, id).await?))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn progress(project: VisibleProject) -> Result<impl IntoResponse> {
    Ok(Json(models::progress(&project.db, project.id).await?))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn models(
    project: VisibleProject,
    Query(filter): Query<models::Filter>,
    Query(paging): Query<Paging>,
) -> Result<impl IntoResponse> {
    let page = models::list(&project.db, project.id, &filter, paging).await?;
    Ok(Json(page))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn model(
    project: VisibleProject,
    Path(Item { id }): Path<Item>,
) -> Result<impl IntoResponse> {
    Ok(Json(models::detail(&project.db, project.id, id).await?))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn model_inputs(
    project: VisibleProject,
    Path(Item { id }): Path<Item>,
) -> Result<impl IntoResponse> {
    Ok(Json(models::inputs(&project.db, project.id, id).await?))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn evaluation(
    project: VisibleProject,
    Path(Item { id }): Path<Item>,
) -> Result<impl IntoResponse> {
    let summary = predictions::evaluation(&project.db, project.id, id).await?;
    Ok(Json(summary))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn predictions(
    project: VisibleProject,
    Path(Item { id }): Path<Item>,
    Query(filter): Query<predictions::Filter>,
    Query(paging): Query<Paging>,
) -> Result<impl IntoResponse> {
    let page = predictions::list(&project.db, project.id, id, &filter, paging).await?;
    Ok(Json(page))
}

#[cacheable(cluster = none, ttl = "10m", local)]
pub async fn prediction(
    project: VisibleProject,
    Path(Item { id }): Path<Item>,
) -> Result<impl IntoResponse> {
    let found = predictions::detail(&project.db, project.id, id).await?;
    found.map(Json).ok_or(Error::NotFound)
}
