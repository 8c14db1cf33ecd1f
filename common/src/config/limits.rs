//! Bounds on sizes, counts and time. Each has the meaning of the flag of its name.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::values;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    #[serde(deserialize_with = "values::count")]
    pub max_memory: usize,
    #[serde(deserialize_with = "values::count")]
    pub max_message: usize,
    #[serde(deserialize_with = "values::count")]
    pub max_depth: usize,
    #[serde(deserialize_with = "values::count")]
    pub max_in_flight: usize,
    #[serde(deserialize_with = "values::count")]
    pub max_parked: usize,
    #[serde(deserialize_with = "values::count")]
    pub max_subscriptions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeouts {
    /// Of the server's silence about one call.
    #[serde(rename = "timeout", with = "values::seconds_or_off")]
    pub call: Option<Duration>,
    #[serde(rename = "hangTimeout", with = "values::seconds_or_off")]
    pub hang: Option<Duration>,
    #[serde(rename = "initTimeout", with = "values::seconds")]
    pub init: Duration,
    /// For finding the client that a server request is for.
    #[serde(rename = "questionTimeout", with = "values::seconds")]
    pub server_request: Duration,
    #[serde(rename = "turnTimeout", with = "values::seconds")]
    pub turn: Duration,
    #[serde(rename = "parkTimeout", with = "values::seconds")]
    pub park: Duration,
    #[serde(rename = "cancelGrace", with = "values::seconds")]
    pub cancel_grace: Duration,
    #[serde(rename = "drainTimeout", with = "values::seconds")]
    pub drain: Duration,
}

impl Limits {
    /// How many bytes may wait in one place for a peer that is slow or not yet there.
    pub fn max_backlog(&self) -> usize {
        self.max_message.saturating_mul(4).max(16 << 20)
    }

    /// The same, where they wait in the core's own memory.
    pub fn max_waiting(&self) -> usize {
        self.max_backlog().min(self.max_memory / 4)
    }

    /// Of what is kept for clients that do not read, and apart from it of what clients have declared.
    pub fn max_kept(&self) -> usize {
        self.max_memory / 8
    }

    /// Of the requests that a server has open towards clients.
    pub fn max_server_requests(&self) -> usize {
        self.max_in_flight.saturating_add(self.max_parked)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // All that a 32-bit core can address.
            max_memory: (u32::MAX as usize).saturating_add(1),
            max_message: 64 << 20,
            max_depth: 512,
            max_in_flight: 1024,
            max_parked: 1024,
            max_subscriptions: 1024,
        }
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            call: None,
            hang: Some(Duration::from_secs(30)),
            init: Duration::from_secs(120),
            server_request: Duration::from_secs(10),
            turn: Duration::from_secs(60),
            park: Duration::from_secs(600),
            cancel_grace: Duration::from_secs(5),
            drain: Duration::from_secs(5),
        }
    }
}
