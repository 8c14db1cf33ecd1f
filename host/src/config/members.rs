//! The servers that a merger may open links to. They change while it runs, under `--watch`.

use std::sync::{Arc, OnceLock};

use mcp_bridge_common::config::Member;
use tokio::sync::watch;

use crate::channel::Inbox;

pub(crate) type Members = watch::Sender<Vec<RunningMember>>;

#[derive(Clone)]
pub(crate) struct RunningMember {
    pub(crate) config: Member,
    pub(crate) inbox: Inbox,
    /// Why its instance has gone for good.
    pub(crate) failure: Arc<OnceLock<String>>,
}
