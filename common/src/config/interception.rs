//! What stands between the clients and the back end.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Grant, values};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interception {
    /// Whether the host wants a report of every line.
    pub trace: bool,
    /// Repeats the delays and faults of another run.
    #[serde(with = "values::decimal", skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// From the client's side to the server's.
    pub interceptors: Vec<Interceptor>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Interceptor {
    Latency {
        #[serde(default, with = "values::seconds")]
        min: Duration,
        #[serde(default, with = "values::seconds")]
        max: Duration,
    },
    Faults {
        #[serde(default)]
        error_rate: f64,
        #[serde(default)]
        drop_rate: f64,
    },
    Mocks {
        grant: Grant,
        #[serde(default)]
        block_unmocked: bool,
    },
    Replay {
        grant: Grant,
    },
    Plugin {
        grant: Grant,
        #[serde(default)]
        name: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolPolicy {
    /// Globs. With none, all that is not denied is allowed; an empty list allows nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny_tools: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin_tools: Option<Grant>,
}

impl Interception {
    /// If so, nothing that a peer wrote may go on or be logged except through them.
    pub fn has_plugins(&self) -> bool {
        self.interceptors.iter().any(|interceptor| matches!(interceptor, Interceptor::Plugin { .. }))
    }
}

impl ToolPolicy {
    pub fn has_rules(&self) -> bool {
        self.allow_tools.is_some() || !self.deny_tools.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_rules() && self.pin_tools.is_none()
    }
}
