//! A back end made of other servers.

use serde::{Deserialize, Serialize};

use super::{Grant, values};

/// The method of a `fetch` that opens a link to a member, and of the `request` that the member gets. No HTTP
/// client can send it, since it is not a token.
pub const LINK_METHOD: &str = "(link)";
/// Of that `fetch`: the caller's number, which becomes the request's `caller`.
pub const LINK_CALLER_HEADER: &str = "caller";
/// Of both, if the link carries one client's whole conversation. Otherwise each request on it stands by itself.
pub const LINK_SESSION_HEADER: &str = "session";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Merge {
    /// In the order of their lists.
    pub members: Vec<Member>,
    /// Gives a line in the form of `members`, and another whenever they change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members_grant: Option<Grant>,
    #[serde(deserialize_with = "values::count")]
    pub max_name_length: usize,
    pub search: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// Of its tools and prompts. With an empty one, its URIs stay as they are too.
    pub prefix: String,
    /// A member whose entry has changed gets a new one.
    pub grant: Grant,
    /// The page at which the caller must first give their own credentials. Until then it takes no link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connect: Option<String>,
}

impl Merge {
    /// With room for a letter and a hash.
    pub const SHORTEST_NAME_LIMIT: usize = 16;
}

impl Default for Merge {
    fn default() -> Self {
        // Clients allow 64, and put a prefix of their own in front.
        Self { members: Vec::new(), members_grant: None, max_name_length: 46, search: false }
    }
}
