//! The servers of a list, one on a line.

use serde::Serialize;

use super::report::Report;
use crate::telemetry::log::printable;
use crate::telemetry::redaction::redact;

const HEAD: [&str; 4] = ["SERVER", "STATE", "TOOLS", "CAUSE"];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum RowState {
    Ok,
    Failed,
    Off,
    Skipped,
}

#[derive(Serialize)]
pub(super) struct ServerRow {
    name: String,
    state: RowState,
    tools: Option<usize>,
    cause: Option<String>,
    checks: Report,
}

pub(super) struct Table(pub(super) Vec<ServerRow>);

impl ServerRow {
    pub(super) fn checked(name: String, report: Report) -> Self {
        let state = if report.has_failed() { RowState::Failed } else { RowState::Ok };
        Self { name, state, tools: report.tools, cause: report.cause(), checks: report }
    }

    pub(super) fn unchecked(name: String, state: RowState, cause: &str) -> Self {
        Self { name, state, tools: None, cause: Some(redact(cause).into()), checks: Report::default() }
    }

    fn cells(&self) -> [String; 4] {
        let state = match self.state {
            RowState::Ok => "ok",
            RowState::Failed => "FAIL",
            RowState::Off => "off",
            RowState::Skipped => "skipped",
        };
        let tools = self.tools.map_or("-".into(), |count| count.to_string());
        [&self.name, state, &tools, self.cause.as_deref().unwrap_or_default()].map(printable)
    }
}

impl Table {
    pub(super) fn has_failed(&self) -> bool {
        self.0.iter().any(|row| row.state == RowState::Failed)
    }

    pub(super) fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!({ "ok": !self.has_failed(), "servers": self.0 }))
    }

    pub(super) fn to_text(&self) -> String {
        let rows = Vec::from_iter([HEAD.map(String::from)].into_iter().chain(self.0.iter().map(ServerRow::cells)));
        let width = rows.iter().map(|[name, ..]| name.chars().count()).max().unwrap_or_default().min(40);
        let line = |[name, state, tools, cause]: &[String; 4]| {
            format!("{name:width$}  {state:7}  {tools:>5}  {cause}").trim_end().to_owned() + "\n"
        };
        let advice =
            if self.has_failed() { "\nAdd --server NAME for a server's checks, and what to try.\n" } else { "" };
        rows.iter().map(line).collect::<String>() + advice
    }
}
