//! Permission checks as extractors. A hit skips a cached handler's body, but never its extractors.
//!
//! Only the id is in the key, since everyone who passes the check gets the same response.

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use cache_runtime::CacheKey;
use serde::Deserialize;
use sqlx::PgPool;

use super::context::{App, Caller};
use crate::domain::access::Role::Viewer;
use crate::{Error, Id, Result};

/// The group in the path, which the caller may view.
#[derive(CacheKey)]
pub struct VisibleGroup {
    pub id: Id,
    #[key(skip)]
    pub db: PgPool,
}

impl FromRequestParts<App> for VisibleGroup {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let Path(id) = Path::from_request_parts(parts, app).await?;
        let db = caller.in_group(id, Viewer).await?.db.clone();
        Ok(Self { id, db })
    }
}

/// The project in the path, which the caller may view.
#[derive(CacheKey)]
pub struct VisibleProject {
    pub id: Id,
    #[key(skip)]
    pub db: PgPool,
}

#[derive(Deserialize)]
struct InProject {
    project: Id,
}

impl FromRequestParts<App> for VisibleProject {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let Path(InProject { project: id }) = Path::from_request_parts(parts, app).await?;
        let db = caller.in_project(id, Viewer).await?.db.clone();
        Ok(Self { id, db })
    }
}
