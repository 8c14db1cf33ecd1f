//! What the stages before the handshake hear of the server.

use crate::json::{Document, Json};
use crate::transport::Traffic;
use crate::wire::{Fault, Message, mcp};

pub(super) enum ServerEvent {
    Traffic(Traffic),
    /// Requests may be sent from now on.
    Ready(Box<ServerInfo>),
    /// The server no longer knows us. With a fault, no call that was sent will be answered.
    Lost(Option<Fault>),
    /// A handshake failed, and with it all that was waiting for it.
    Failed(Fault),
}

/// What a handshake found out.
#[derive(Clone)]
pub(crate) struct ServerInfo {
    pub(super) era: Era,
    /// The result of `initialize`, or of `server/discover`.
    pub(crate) description: Document,
    /// The server's own answer, where the client's own `initialize` was sent.
    pub(super) verbatim: Option<Message>,
    /// The revision of requests that belong to no session.
    pub(crate) version: String,
    /// Whether any other client would have found the same era. A slow or refused probe may hide one.
    pub(super) is_era_certain: bool,
}

/// Only `era/` acts on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Era {
    Legacy,
    Modern,
    /// Serves both at once.
    Dual,
}

impl ServerInfo {
    /// One that was not asked, and so promises nothing. Only one that has no sessions has a `version`.
    pub(crate) fn assumed(version: Option<String>) -> Self {
        let era = if version.is_some() { Era::Modern } else { Era::Legacy };
        let version = version.unwrap_or_else(|| mcp::MODERN.to_owned());
        Self { era, description: Document::trusted("{}"), verbatim: None, version, is_era_certain: false }
    }

    /// One that has none remembers nothing of a client. It sends no request of its own, and logs only for a
    /// call that asks it to.
    pub(super) fn has_sessions(&self) -> bool {
        self.era != Era::Modern
    }

    pub(super) fn capability(&self, path: &[&str]) -> Option<Json<'_>> {
        self.description.get(&["capabilities"])?.at(path)
    }

    pub(crate) fn promises(&self, capability: &str, feature: &str) -> bool {
        self.capability(&[capability, feature]).is_some_and(Json::is_true)
    }
}

impl Era {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::Modern => "modern",
            Self::Dual => "both",
        }
    }
}
