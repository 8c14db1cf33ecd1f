//! What the user chose for a server at a URL.

use mcp_bridge_common::config::{Config, OnError, Remote};

use crate::transport::reader::Reader;
use crate::wire::{Fault, code};

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(super) remote: Remote,
    pub(super) sessions: SessionOwnership,
    pub(super) on_error: OnError,
    pub(super) reader: Reader,
    pub(super) max_message: usize,
    /// Whether somebody times the server's silence.
    pub(super) reports_activity: bool,
    has_plugins: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SessionOwnership {
    /// We keep a session from its beginning to its end.
    Owned,
    /// Others go on with a client's session, so we do not end it, and cannot change its transport. We open
    /// the server's own stream only when asked, and take a 401 at its word.
    Borrowed,
}

impl Settings {
    pub(in crate::transport) fn new(config: &Config, remote: Remote, sessions: SessionOwnership) -> Self {
        Self {
            remote,
            sessions,
            on_error: config.server.on_error,
            reader: Reader::new(config),
            max_message: config.limits.max_message,
            reports_activity: config.timeouts.call.is_some(),
            has_plugins: config.interception.has_plugins(),
        }
    }

    /// A fault may quote the server, and the plugins see it only on its way to the client.
    pub(super) fn for_log<'a>(&self, fault: &'a Fault) -> &'a str {
        if self.has_plugins && fault.code != code::CONNECTION_LOST {
            "it failed; under plugins, only the client is told why"
        } else {
            &fault.message
        }
    }
}
