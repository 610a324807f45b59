//! Reads the record of the kinds that services use.

use std::sync::Arc;
use std::time::Duration;

use crate::redis::Keys;
use crate::redis::connection::{Effort, Endpoint, Link};

/// Reads the record for an operator. It connects when it is first used, and creates no namespace.
#[derive(Clone)]
pub(crate) struct KindReader(Arc<(Link, String)>);

impl KindReader {
    pub fn new(endpoint: Endpoint, settings: &crate::settings::Settings) -> Self {
        let Keys {
            control: [state, ..],
            channel,
            ..
        } = Keys::new(&settings.namespace);
        let timeout = settings.timeout.max(Duration::from_secs(5));
        Self(Arc::new((Link::new(endpoint, &channel, timeout), state)))
    }

    /// The words that programs have recorded, separated by spaces.
    pub async fn read(self) -> Result<Vec<u8>, crate::Error> {
        crate::worker::run(async move {
            let (link, state) = &*self.0;
            let command = &::redis::cmd("HGET").arg(state).arg("kinds").clone();
            let ask = |mut connection| async move { command.query_async(&mut connection).await };
            link.run(Effort::Probe, link.timeout, ask).await
        })
        .await
    }
}
