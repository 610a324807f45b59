//! The settings of a cache, and their defaults.

use std::time::Duration;

/// What the methods of the same names on [`Builder`](crate::Builder) set.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub namespace: String,
    pub local_capacity: usize,
    pub max_value_size: usize,
    pub max_marks: usize,
    pub max_loads: Option<usize>,
    pub timeout: Duration,
    /// `None` stands for the identity of the executable.
    pub build_id: Option<String>,
    pub wait_for_readers: bool,
    pub offline: Duration,
    /// Whether the cache follows a paused runtime's clock.
    pub is_for_test: bool,
    pub sample: Option<f64>,
    pub sample_grace: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: String::new(),
            local_capacity: 64 << 20,
            max_value_size: 16 << 20,
            max_marks: 250_000,
            max_loads: None,
            timeout: Duration::from_millis(500),
            build_id: None,
            wait_for_readers: true,
            offline: Duration::ZERO,
            is_for_test: false,
            sample: None,
            sample_grace: Duration::from_secs(10),
        }
    }
}
