//! Records the program's cluster kinds in the namespace, so that tools can check what people type.
//!
//! The record is a field of the control state, so it lasts for one epoch. A process writes it when
//! it connects, and again when one of its own requests reveals a new epoch. It never polls.
//! The field `kinds` holds up to 64 KiB of words such as `label_set:2`.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;

use super::control::{CHUNK, Control};
use super::scripts;
use crate::Tag;
use crate::declared::Declared;
use crate::validity::Epoch;

/// The word that stands for the kinds which a program names only at run time.
const UNLISTED: &str = "?";
/// The epoch is compared this often at most, however many evictions there are.
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct KindRecorder {
    control: Arc<Control>,
    /// The epoch in which the kinds were last recorded.
    recorded_in: Mutex<Option<Epoch>>,
}

impl KindRecorder {
    pub fn new(control: Arc<Control>) -> Self {
        Self {
            control,
            recorded_in: Mutex::new(None),
        }
    }

    pub async fn run(self: Arc<Self>) {
        let mut epoch = self.control.epoch.subscribe();
        loop {
            self.record().await;
            sleep(PAUSE).await;
            let recorded_in = *self.recorded_in.lock().await;
            let _ = epoch.wait_for(|&epoch| epoch != recorded_in).await;
        }
    }

    /// Does nothing if the current epoch has the kinds. `run` makes up for a failure.
    pub async fn record(&self) {
        let mut recorded_in = self.recorded_in.lock().await;
        let epoch = *self.control.epoch.borrow();
        if *recorded_in == epoch {
            return;
        }
        for chunk in words().chunks(CHUNK) {
            let reply = self.control.try_run::<()>(&scripts::RECORD_KINDS, chunk);
            if reply.await.is_none() {
                return;
            }
        }
        *recorded_in = epoch;
    }
}

/// Each kind as a tag spells it, with its number of ids: `label_set:2`.
fn words() -> Vec<String> {
    let kinds = Declared::kinds().map(|(name, ids)| Tag::cluster(name, [ids]).to_string());
    let unlisted = Declared::has_unlisted_kinds().then(|| UNLISTED.to_owned());
    kinds.chain(unlisted).collect()
}
