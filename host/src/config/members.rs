//! The servers that a merger may open links to. They change while it runs, under `--watch`.

use std::sync::{Arc, OnceLock};

use mcp_bridge_common::config::Member;
use tokio::sync::watch;

use crate::channel::Inbox;

pub(crate) type Members = watch::Sender<Vec<RunningMember>>;

#[derive(Clone)]
pub(crate) struct RunningMember {
    pub(crate) config: Member,
    pub(crate) instances: Arc<dyn Instances>,
}

/// Those of one server.
pub(crate) trait Instances: Send + Sync {
    /// The member as this caller is to see it.
    fn describe(&self, member: Member, _caller: u64) -> Member {
        member
    }

    /// It lasts while somebody holds it.
    fn of(self: Arc<Self>, caller: u64) -> Result<Arc<Instance>, String>;
}

pub(crate) struct Instance {
    pub(crate) inbox: Inbox,
    /// Why it has gone for good.
    pub(crate) failure: OnceLock<String>,
}

/// One for all callers.
impl Instances for Instance {
    fn of(self: Arc<Self>, _: u64) -> Result<Arc<Instance>, String> {
        Ok(self)
    }
}
