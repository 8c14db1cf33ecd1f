//! What the user chose about merging, and how long a member may keep the others waiting.

use std::rc::Rc;
use std::time::Duration;

use mcp_bridge_common::config::{Back, Config, Limits, Merge};

/// From the first message to a member until it is left out of the handshake and of lists.
pub(super) const WAIT_FOR_START: Duration = Duration::from_secs(10);
/// For each page of a member that has started.
pub(super) const WAIT_FOR_PAGE: Duration = Duration::from_secs(3);
pub(super) const LONGEST_BACK_OFF: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) merge: Rc<Merge>,
    pub(super) limits: Limits,
    /// Whether it outlives a request, so that it pays to learn of the members beforehand.
    pub(crate) is_lasting: bool,
}

impl Settings {
    pub(crate) fn new(config: &Config) -> Option<Self> {
        let merge = config.merge.clone().filter(|_| config.back == Back::Merge)?;
        Some(Self { merge: merge.into(), limits: config.limits, is_lasting: true })
    }
}
