//! An authorization server's refusal, and what it finds fault with.

use std::fmt;

#[derive(Debug)]
pub(super) struct Denial {
    /// The OAuth error with its description, or else the status.
    pub(super) complaint: String,
}

impl Denial {
    /// Whether it found fault with the grant alone, and so still knows the client.
    pub(super) fn is_of_grant(&self) -> bool {
        self.complaint.starts_with("invalid_grant")
    }

    /// A person who declines is not asked again.
    pub(super) fn is_of_scope(&self) -> bool {
        self.mentions("scope") && !self.is_of_resource() && !self.complaint.starts_with("access_denied")
    }

    pub(super) fn is_of_resource(&self) -> bool {
        let words = ["invalid_target", "resource parameter", "'resource'", "aadsts9010010", "aadsts901002"];
        words.iter().any(|word| self.mentions(word))
    }

    fn mentions(&self, word: &str) -> bool {
        self.complaint.to_ascii_lowercase().contains(word)
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let advice = match () {
            () if self.is_of_resource() => "; name another with --resource, or none with --disable-resource-parameter",
            () if self.is_of_scope() => "; choose the scopes with --scope",
            () => "",
        };
        write!(formatter, "the authorization server answered {}{advice}", self.complaint)
    }
}

impl std::error::Error for Denial {}
