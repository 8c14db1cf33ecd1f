//! A server that the edge may reach, and the credentials for it.

use mcp_bridge_common::redaction;
use mcp_bridge_common::url::{ServerUrl, UrlError};

use crate::io::Headers;

pub(super) struct Target {
    url: ServerUrl,
    pub(super) headers: Headers,
    pub(super) forwards_auth: bool,
}

impl Target {
    /// The error does not repeat the URL, which may hold a credential.
    pub(super) fn parse(url: &str) -> Result<Self, &'static str> {
        let url = ServerUrl::parse(url).map_err(|error| match error {
            UrlError::HasUser => "a user name and a password belong in AUTH, as a Basic value",
            _ => "it must look like https://example.com/mcp",
        })?;
        Ok(Self { url, headers: Vec::new(), forwards_auth: false })
    }

    /// In the place of any earlier one of that name.
    pub(super) fn add_header(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if !is_name || value.contains(char::is_control) {
            return Err("it makes no header such as 'Name: value'");
        }
        self.headers.retain(|(earlier, _)| !earlier.eq_ignore_ascii_case(name));
        self.headers.push((name.to_ascii_lowercase(), value.to_owned()));
        Ok(())
    }

    /// Without credentials.
    pub(super) fn name(&self) -> String {
        self.url.bare()
    }

    pub(super) fn has_credentials(&self) -> bool {
        !self.headers.is_empty() || !self.url.query().is_empty()
    }

    /// The whole URL for a reference that the server gave, if it lies in the server's origin.
    pub(super) fn resolve(&self, reference: Option<&str>) -> Result<String, String> {
        self.url.resolve(reference.unwrap_or_default()).map_err(|error| match error {
            UrlError::OtherOrigin => "the server leads to another origin; if you trust it, put it in TARGET_URL".into(),
            _ => "the server redirects to something that is not a URL".into(),
        })
    }

    pub(super) fn with_credentials(&self, mut fields: Headers) -> Headers {
        fields.retain(|(name, _)| name == "accept" || self.headers.iter().all(|(ours, _)| ours != name));
        fields.extend(self.headers.iter().cloned());
        fields
    }

    pub(super) fn redact(&self, text: String) -> String {
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        redaction::redact(&text, redaction::credentials(headers, self.url.query())).into_owned()
    }
}
