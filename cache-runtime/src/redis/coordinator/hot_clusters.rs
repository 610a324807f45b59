//! A process's answer to an operator's question of which clusters are hot.

use std::sync::Arc;

use super::control::Control;
use super::scripts;
use crate::observe::Observer;
use crate::redis::connection::Effort;

/// It goes into a key, because on the channel every process would get every other's.
pub(super) fn answer(control: &Arc<Control>, observer: &Observer, id: u64, round: u64) {
    let Some(report) = observer.hot_clusters.report(id) else {
        return;
    };
    let control = control.clone();
    tokio::spawn(async move {
        let (link, keys) = (&control.link, &[control.keys.hot_clusters(id)]);
        let args = (&control.reader, format!("{round}\n{report}"));
        // The next round makes up for a failure.
        let _ = link
            .eval::<()>(
                Effort::Light,
                link.timeout,
                &scripts::HOT_CLUSTERS,
                keys,
                args,
            )
            .await;
    });
}
