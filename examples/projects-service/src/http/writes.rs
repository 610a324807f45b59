//! The handlers that change something. Each is one transaction, whose evictions the outbox keeps.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::Deserialize;

use super::context::Caller;
use crate::domain::access::Role::{self, Editor, Viewer};
use crate::domain::{Name, access, labels, models, predictions, projects};
use crate::{Id, Result};

#[derive(Deserialize)]
pub struct NewRole {
    role: Role,
}

pub async fn set_role(
    caller: Caller,
    Path((group, user)): Path<(Id, Id)>,
    Json(new): Json<NewRole>,
) -> Result<StatusCode> {
    let outbox = &caller.in_group(group, Editor).await?.outbox;
    outbox
        .transaction(async |tx| access::set_role(tx, group, user, new.role).await)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct NewName {
    name: Name,
}

pub async fn rename(
    caller: Caller,
    Path(project): Path<Id>,
    Json(new): Json<NewName>,
) -> Result<StatusCode> {
    let outbox = &caller.in_project(project, Editor).await?.outbox;
    outbox
        .transaction(async |tx| projects::rename(tx, project, new.name).await)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn trash(
    caller: Caller,
    Path(group): Path<Id>,
    Json(ids): Json<Vec<Id>>,
) -> Result<Json<usize>> {
    set_trashed(caller, group, ids, true).await
}

pub async fn restore(
    caller: Caller,
    Path(group): Path<Id>,
    Json(ids): Json<Vec<Id>>,
) -> Result<Json<usize>> {
    set_trashed(caller, group, ids, false).await
}

/// Answers with the number of projects that moved.
async fn set_trashed(caller: Caller, group: Id, ids: Vec<Id>, to: bool) -> Result<Json<usize>> {
    let outbox = &caller.in_group(group, Editor).await?.outbox;
    let moved = outbox.transaction(async |tx| projects::set_trashed(tx, group, ids, to).await);
    Ok(Json(moved.await?.len()))
}

pub async fn view(caller: Caller, Path(project): Path<Id>) -> Result<StatusCode> {
    let app = caller.in_project(project, Viewer).await?;
    app.views.push(project, 1).await?;
    Ok(StatusCode::ACCEPTED)
}

pub async fn edit_label_item(
    caller: Caller,
    Path((project, item)): Path<(Id, Id)>,
    Json(edit): Json<labels::Edit>,
) -> Result<StatusCode> {
    let outbox = &caller.in_project(project, Editor).await?.outbox;
    outbox
        .transaction(async |tx| labels::edit_item(tx, project, item, edit).await)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct NewStatus {
    status: models::Status,
}

pub async fn set_status(
    caller: Caller,
    Path((project, model)): Path<(Id, Id)>,
    Json(new): Json<NewStatus>,
) -> Result<StatusCode> {
    let outbox = &caller.in_project(project, Editor).await?.outbox;
    outbox
        .transaction(async |tx| models::set_status(tx, project, model, new.status).await)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Answers with the new prediction's id.
pub async fn add_prediction(
    caller: Caller,
    Path((project, model)): Path<(Id, Id)>,
    Json(new): Json<predictions::New>,
) -> Result<(StatusCode, Json<Id>)> {
    let outbox = &caller.in_project(project, Editor).await?.outbox;
    let added = outbox.transaction(async |tx| predictions::add(tx, project, model, new).await);
    Ok((StatusCode::CREATED, Json(added.await?.prediction)))
}

pub async fn delete_prediction(
    caller: Caller,
    Path((project, id)): Path<(Id, Id)>,
) -> Result<StatusCode> {
    let outbox = &caller.in_project(project, Editor).await?.outbox;
    outbox
        .transaction(async |tx| predictions::delete(tx, project, id).await)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
