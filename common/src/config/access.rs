//! Who may use what.

use serde::{Deserialize, Serialize};

use super::Grant;
use crate::rights::Rights;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Access {
    /// Tells of each caller before its first request, and again when it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callers_grant: Option<Grant>,
    /// Whether a caller may use only what its rights allow.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub roles: bool,
    /// As patterns name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_name: Option<String>,
    /// Those of the one caller of a core that lives for one request.
    #[serde(skip)]
    pub rights: Option<Rights>,
}
