//! What a replica runs with.

use mcp_bridge_common::config::Config;

use super::target::Target;

pub(crate) struct EdgePlan {
    pub(crate) config: Config,
    pub(crate) target: Target,
    /// The keys that seal session ids, with commas between.
    pub(crate) secret: Option<String>,
    pub(crate) forwards_auth: bool,
}

impl EdgePlan {
    pub(crate) fn secrets(&self) -> Vec<String> {
        let keys = self.secret.iter().flat_map(|keys| keys.split([',', '\n'])).map(|key| key.trim().to_owned());
        keys.chain(self.target.secrets()).collect()
    }
}
