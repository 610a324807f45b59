//! A connection to one server, which logs in again whenever the login changes.

use std::pin::pin;
use std::sync::Arc;

use ::redis::aio::{ConnectionLike, MultiplexedConnection};
use ::redis::{AsyncConnectionConfig, Cmd, Pipeline, RedisFuture, RedisResult, Value};
use futures_util::FutureExt;
use futures_util::future::select;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::address::Address;
use super::dialer::Dialer;
use super::login::Login;
use super::refusals::back_off;

/// Clones share the socket, and the last one closes it. The runtime that opened it drives it.
#[derive(Clone)]
pub(crate) struct Session {
    connection: MultiplexedConnection,
    _driver: Arc<Driver>,
}

struct Driver(AbortHandle);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Session {
    pub(super) async fn open(dialer: &Arc<Dialer>, address: &Address) -> RedisResult<Self> {
        let start = |settings, socket| async move {
            // The crate's default timeout would cut a large value short.
            let config = AsyncConnectionConfig::new().set_response_timeout(None);
            let (connection, driver) =
                MultiplexedConnection::new_with_config(&settings, socket, config).await?;
            Ok((connection, driver.boxed()))
        };
        let ((connection, driver), login) = dialer.dial(address, start).await?;
        let renewals = stay_logged_in(connection.clone(), dialer.clone(), login);
        let task = tokio::spawn(async {
            select(driver, pin!(renewals)).await;
        });
        Ok(Self {
            connection,
            _driver: Arc::new(Driver(task.abort_handle())),
        })
    }
}

/// Some services close a connection when the token that it last showed expires.
async fn stay_logged_in(
    mut connection: MultiplexedConnection,
    dialer: Arc<Dialer>,
    mut login: Login,
) {
    let mut refusals = 0;
    loop {
        let newer = dialer.logins.successor(&login).await;
        let mut auth = ::redis::cmd("AUTH");
        auth.arg(newer.user.as_deref().unwrap_or("default"));
        auth.arg(newer.password.as_deref().unwrap_or_default());
        match auth.exec_async(&mut connection).await {
            Ok(()) => (login, refusals) = (newer, 0),
            // The connection keeps its old login. The server may only be late to learn the new one.
            Err(error) => {
                if let (0, Some(code)) = (refusals, error.code()) {
                    tracing::warn!(
                        code,
                        "Redis refuses the new credentials, so a connection keeps its old ones"
                    );
                }
                sleep(back_off(refusals)).await;
                refusals += 1;
            }
        }
    }
}

impl ConnectionLike for Session {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.connection.req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.connection.req_packed_commands(pipeline, offset, count)
    }

    fn get_db(&self) -> i64 {
        self.connection.get_db()
    }
}
