//! The login for a follower's next session, when the application supplies it through a callback.
//!
//! Postgres checks a password only when a connection opens, so a session outlasts its login.

use cache_runtime::extension::CredentialsCallback;
use sqlx::PgConnection;
use sqlx::postgres::PgConnectOptions;
use tokio::time::Instant;

use super::{Error, connect};

#[derive(Default)]
pub(super) struct Login {
    pub callback: Option<CredentialsCallback>,
    /// Until then the callback is not asked again, for a follower that stands by connects every second.
    fresh_until: Option<Instant>,
}

impl Login {
    /// Makes a session's first connection, and leaves its login in `options` for the others.
    pub async fn connect(&mut self, options: &mut PgConnectOptions) -> Result<PgConnection, Error> {
        let Some(callback) = &self.callback else {
            return connect(options).await;
        };
        if self.fresh_until.is_some_and(|until| Instant::now() < until) {
            match connect(options).await {
                Err(error) if error.is_about_login() => self.fresh_until = None,
                other => return other,
            }
        }
        let credentials = callback.ask().await.map_err(Error::Credentials)?;
        let user = credentials.user().unwrap_or(options.get_username());
        *options = options
            .clone()
            .username(user)
            .password(credentials.password());
        let sql = connect(options).await?;
        self.fresh_until = Instant::now().checked_add(credentials.renew_after());
        Ok(sql)
    }
}
