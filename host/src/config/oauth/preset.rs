//! What an entry in an editor's list of servers says about its login.

use std::num::NonZeroU16;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Preset {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    /// Each may hold several, with spaces between.
    pub(crate) scopes: Vec<String>,
    /// Beats the port in `redirect_uri`.
    pub(crate) callback_port: Option<NonZeroU16>,
    /// `http` on loopback. With no port, any will do.
    pub(crate) redirect_uri: Option<String>,
    /// Where the issuer's metadata is, whatever the server says.
    pub(crate) metadata_url: Option<String>,
    /// Together with `token_url`, it takes the place of the issuer's metadata.
    pub(crate) authorization_url: Option<String>,
    pub(crate) token_url: Option<String>,
    pub(crate) resource: Option<String>,
    pub(crate) authorize_params: Vec<(String, String)>,
}
