//! An authorization server's refusal, and what it finds fault with.

use std::fmt;

#[derive(Debug)]
pub(super) struct IssuerError {
    /// The OAuth error with its description, or else the status.
    pub(super) reason: String,
}

impl IssuerError {
    /// Whether it found fault with the grant alone, and so still knows the client.
    pub(super) fn is_about_grant(&self) -> bool {
        self.reason.starts_with("invalid_grant")
    }

    /// A person who declines is not asked again.
    pub(super) fn is_about_scope(&self) -> bool {
        self.mentions("scope") && !self.is_about_resource() && !self.reason.starts_with("access_denied")
    }

    pub(super) fn is_about_resource(&self) -> bool {
        let words = ["invalid_target", "resource parameter", "'resource'", "aadsts9010010", "aadsts901002"];
        words.iter().any(|word| self.mentions(word))
    }

    fn mentions(&self, word: &str) -> bool {
        self.reason.to_ascii_lowercase().contains(word)
    }
}

impl fmt::Display for IssuerError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let advice = match () {
            () if self.is_about_resource() => {
                "; name another with --resource, or none with --disable-resource-parameter"
            }
            () if self.is_about_scope() => "; choose the scopes with --scope",
            () => "",
        };
        write!(formatter, "the authorization server answered {}{advice}", self.reason)
    }
}

impl std::error::Error for IssuerError {}
