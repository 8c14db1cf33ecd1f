//! What a replica runs with.

use mcp_bridge_common::config::{Config, Merge};
use mcp_bridge_common::rights::DEFAULT_SERVER;

use super::target::Target;

pub(crate) struct EdgePlan {
    pub(crate) config: Config,
    /// One, or else those that are merged.
    pub(crate) targets: Vec<Target>,
    pub(crate) merged: Option<MergedList>,
    /// The keys that seal session ids, with commas between.
    pub(crate) secret: Option<String>,
    pub(crate) forwards_auth: bool,
}

pub(crate) struct MergedList {
    /// As the component reads it.
    pub(crate) list: String,
    pub(crate) names: Vec<String>,
    pub(crate) merge: Merge,
}

impl EdgePlan {
    /// In the order of the targets.
    pub(crate) fn names(&self) -> Vec<String> {
        let own = || vec![self.config.access.server_name.as_deref().unwrap_or(DEFAULT_SERVER).into()];
        self.merged.as_ref().map_or_else(own, |merged| merged.names.clone())
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        let keys = self.secret.iter().flat_map(|keys| keys.split([',', '\n'])).map(|key| key.trim().to_owned());
        keys.chain(self.targets.iter().flat_map(Target::secrets)).collect()
    }
}
