//! What an entry stands for, whichever editor wrote it.

use std::path::PathBuf;

use mcp_bridge_common::config::Isolation;
use mcp_bridge_process::Sandbox;

use super::tools::ToolFilter;
use crate::config::oauth::Preset;
use crate::config::personal::Credentials;

/// Each but the first has its cause.
pub(crate) enum EntryState {
    On(Box<ListedServer>),
    /// The user has switched it off.
    Off(String),
    /// It works in the editor, and cannot here.
    Skipped(String),
    Wrong(String),
}

pub(crate) struct ListedServer {
    pub(crate) transport: EntryTransport,
    pub(crate) tools: ToolFilter,
    /// Of its merged tools, if that is not its name.
    pub(crate) prefix: Option<String>,
    pub(crate) isolate: Option<Isolation>,
    /// If each caller brings their own.
    pub(crate) credentials: Option<Credentials>,
}

pub(crate) enum EntryTransport {
    Program(Program),
    Endpoint(Box<Endpoint>),
}

pub(crate) struct Program {
    pub(crate) command: Vec<String>,
    /// The entry's own. A later one beats an earlier one.
    pub(crate) env: Vec<(String, String)>,
    /// Those that were given as null.
    pub(crate) unset: Vec<String>,
    pub(crate) cwd: PathBuf,
    pub(crate) sandbox: Box<EntrySandbox>,
}

pub(crate) struct EntrySandbox {
    pub(crate) is_enabled: bool,
    /// They count only if the server is to be confined, and so does a mistake in them.
    pub(crate) rules: Result<Option<Sandbox>, String>,
}

pub(crate) struct Endpoint {
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    /// Whether the file says that it speaks HTTP+SSE.
    pub(crate) is_sse: bool,
    /// None if the file switches OAuth off.
    pub(crate) login: Option<Preset>,
}

impl EntrySandbox {
    pub(crate) const NONE: Self = Self { is_enabled: false, rules: Ok(None) };
}

impl Endpoint {
    /// One that the command line names.
    pub(crate) fn at(url: &str) -> Self {
        Self { url: url.into(), headers: Vec::new(), is_sse: false, login: Some(Preset::default()) }
    }
}
