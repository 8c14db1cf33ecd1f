//! The servers of a list, one on a line.

use serde::Serialize;

use super::Report;
use crate::log::{printable, redacted};

const HEAD: [&str; 4] = ["SERVER", "STATE", "TOOLS", "CAUSE"];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Ok,
    Failed,
    Off,
    Skipped,
}

#[derive(Serialize)]
pub(super) struct Row {
    name: String,
    state: State,
    tools: Option<usize>,
    cause: Option<String>,
    checks: Report,
}

pub(super) struct Table(pub(super) Vec<Row>);

impl Row {
    pub(super) fn examined(name: String, report: Report) -> Self {
        let state = if report.has_failed() { State::Failed } else { State::Ok };
        Self { name, state, tools: report.tools, cause: report.cause(), checks: report }
    }

    pub(super) fn unexamined(name: String, state: State, cause: &str) -> Self {
        Self { name, state, tools: None, cause: Some(redacted(cause).into()), checks: Report::default() }
    }

    fn cells(&self) -> [String; 4] {
        let state = match self.state {
            State::Ok => "ok",
            State::Failed => "FAIL",
            State::Off => "off",
            State::Skipped => "skipped",
        };
        let tools = self.tools.map_or("-".into(), |count| count.to_string());
        [&self.name, state, &tools, self.cause.as_deref().unwrap_or_default()].map(printable)
    }
}

impl Table {
    pub(super) fn has_failed(&self) -> bool {
        self.0.iter().any(|row| row.state == State::Failed)
    }

    pub(super) fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!({ "ok": !self.has_failed(), "servers": self.0 }))
    }

    pub(super) fn to_text(&self) -> String {
        let rows = Vec::from_iter([HEAD.map(String::from)].into_iter().chain(self.0.iter().map(Row::cells)));
        let width = rows.iter().map(|[name, ..]| name.chars().count()).max().unwrap_or_default().min(40);
        let line = |[name, state, tools, cause]: &[String; 4]| {
            format!("{name:width$}  {state:7}  {tools:>5}  {cause}").trim_end().to_owned() + "\n"
        };
        let advice =
            if self.has_failed() { "\nAdd --server NAME for a server's checks, and what to try.\n" } else { "" };
        rows.iter().map(line).collect::<String>() + advice
    }
}
