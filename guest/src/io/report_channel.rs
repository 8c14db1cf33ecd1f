//! The lines that tell the host what happened. docs/cores.md lists them.

use mcp_bridge_common::config::Grant;

use crate::machine::{Action, Channel, Chunk, Opening};

/// Beyond the reach of any serial.
pub(crate) const REPORTS: Channel = Channel::MAX - 4;

#[derive(Default)]
pub(crate) struct ReportChannel {
    is_open: bool,
    pub(crate) wants_stderr: bool,
    /// Those of this step.
    lines: String,
    restarts: u64,
}

impl ReportChannel {
    pub(crate) fn open(&mut self, grant: Grant) -> Action {
        self.is_open = true;
        Action::Open(Opening { channel: REPORTS, grant })
    }

    /// `fields` are JSON, and those that are empty are left out.
    pub(crate) fn write(&mut self, kind: &str, fields: &[(&str, &str)]) {
        if !self.is_open {
            return;
        }
        self.lines.reserve(512);
        self.push_member("{\"", kind, "");
        let mut opening = "{\"";
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
            self.push_member(std::mem::replace(&mut opening, ",\""), name, value);
        }
        self.lines.push_str("}}\n");
    }

    /// Whole lines of another core's.
    pub(crate) fn pass_on(&mut self, lines: &[u8]) {
        self.lines.push_str(&String::from_utf8_lossy(lines));
    }

    fn push_member(&mut self, opening: &str, name: &str, value: &str) {
        self.lines.push_str(opening);
        self.lines.push_str(name);
        self.lines.push_str("\":");
        self.lines.push_str(value);
    }

    pub(super) fn take(&mut self, restarts: u64) -> Option<Action> {
        if std::mem::replace(&mut self.restarts, restarts) != restarts {
            self.write("server", &[("restarts", &restarts.to_string())]);
        }
        (!self.lines.is_empty())
            .then(|| Action::Write(Chunk { channel: REPORTS, bytes: std::mem::take(&mut self.lines).into() }))
    }
}
