//! How the bridge reaches the server. The command and the URL stay with the host.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::values;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "back", rename_all = "lowercase")]
pub enum Back {
    Remote(Remote),
    Process,
    /// Other servers, which `Config::merge` names.
    Merge,
    /// The interceptors answer everything.
    None,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    #[default]
    Remote,
    Process,
    Merge,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Remote {
    pub transport: Transport,
    /// Of the one request of [`Transport::Ndjson`].
    pub method: UploadMethod,
    #[serde(with = "values::seconds")]
    pub retry_for: Duration,
    #[serde(with = "values::seconds_or_off")]
    pub ping_interval: Option<Duration>,
    pub disable_cookies: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    #[default]
    HttpFirst,
    SseFirst,
    HttpOnly,
    SseOnly,
    Ndjson,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum UploadMethod {
    #[default]
    Post,
    Put,
}

/// What follows a failure of the connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Retry,
    Exit,
}

impl Remote {
    /// The defaults of a replica, whose client waits for each retry.
    pub fn for_edge() -> Self {
        Self { retry_for: Duration::from_secs(1), ..Self::default() }
    }
}

impl Default for Back {
    fn default() -> Self {
        Self::Remote(Remote::default())
    }
}

impl Default for Remote {
    fn default() -> Self {
        Self {
            transport: Transport::default(),
            method: UploadMethod::default(),
            retry_for: Duration::from_secs(8),
            ping_interval: None,
            disable_cookies: false,
        }
    }
}
