//! What every handler starts from: the services, the user, and the permission check.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use cache_postgres::Outbox;
use sqlx::PgPool;

use crate::domain::access::{self, Role};
use crate::domain::views::Views;
use crate::{Error, Id, Result};

pub struct Services {
    pub db: PgPool,
    pub outbox: Outbox,
    pub views: Views,
}

pub type App = Arc<Services>;

/// A user's way to the services. Only a permission check opens it.
pub struct Caller {
    app: App,
    user: Id,
}

impl FromRequestParts<App> for Caller {
    type Rejection = Error;

    /// The header stands in for authentication, which is not what this example shows.
    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let user = parts.headers.get("x-user");
        let user = user.and_then(|user| user.to_str().ok()?.parse().ok());
        Ok(Self {
            app: app.clone(),
            user: user.ok_or(Error::Anonymous)?,
        })
    }
}

impl Caller {
    pub async fn in_group(&self, group: Id, needed: Role) -> Result<&Services> {
        match access::roles(&self.app.db, self.user).await?.get(&group) {
            Some(role) if *role >= needed => Ok(&self.app),
            _ => Err(Error::Forbidden),
        }
    }

    pub async fn in_project(&self, project: Id, needed: Role) -> Result<&Services> {
        let group = access::group_of(&self.app.db, project).await?;
        self.in_group(group, needed).await
    }

    /// For a handler that filters by group itself.
    pub async fn groups(&self) -> Result<(&Services, impl Fn(Id) -> bool)> {
        let roles = access::roles(&self.app.db, self.user).await?;
        Ok((&self.app, move |group| roles.contains_key(&group)))
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Anonymous => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Path(ref rejection) => rejection.status(),
            Self::Unavailable(_) | Self::Queue(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Database(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if status.is_server_error() {
            tracing::error!(error = %self, "a request failed");
            return status.into_response();
        }
        (status, self.to_string()).into_response()
    }
}
