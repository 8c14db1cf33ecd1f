//! The instances that are running, for the metrics, the status page and the check of patterns.

use std::sync::Arc;

use mcp_bridge_common::config::Back;
use mcp_bridge_common::rights::DEFAULT_SERVER;
use mcp_bridge_process::Sandbox;
use tokio::sync::watch;

use super::status::Status;
use crate::channel::Inbox;
use crate::config::files::GrantedFile;
use crate::config::pins::ToolPins;
use crate::config::plan::{BackPlan, ServerPlan};
use crate::telemetry::redaction::redact;

pub(crate) type Registry = watch::Sender<Vec<Arc<Registered>>>;

#[derive(Default)]
pub(crate) struct Registered {
    /// None for a merger.
    pub(crate) name: Option<String>,
    pub(crate) status: Arc<Status>,
    /// Where its core has an HTTP front.
    pub(crate) inbox: Option<Inbox>,
    /// These two are for people.
    pub(crate) transport: String,
    pub(crate) grants: Vec<String>,
    pub(crate) pins: Option<Arc<ToolPins>>,
}

impl Registered {
    pub(crate) fn new(plan: &ServerPlan, status: &Arc<Status>, inbox: &Inbox) -> Self {
        let (kind, grants) = match &plan.back {
            BackPlan::Process(launch) => {
                ("stdio: ", launch.sandbox.as_ref().map_or_else(|| vec!["not confined".into()], grants))
            }
            BackPlan::Remote(_) => ("HTTP: ", Vec::new()),
            BackPlan::Merge(_) | BackPlan::None => ("", Vec::new()),
        };
        let pins = plan.config.policy.pin_tools.and_then(|grant| plan.files.get(grant));
        Self {
            name: name_of(plan),
            status: status.clone(),
            inbox: plan.config.http().map(|_| inbox.clone()),
            transport: format!("{kind}{:.500}", redact(&plan.back.title())),
            grants,
            pins: pins.and_then(|file| if let GrantedFile::Pins(pins) = file { Some(pins) } else { None }),
        }
    }
}

pub(super) fn name_of(plan: &ServerPlan) -> Option<String> {
    (plan.config.back != Back::Merge)
        .then(|| plan.config.access.server_name.as_deref().unwrap_or(DEFAULT_SERVER).into())
}

fn grants(sandbox: &Sandbox) -> Vec<String> {
    let paths = [("read", &sandbox.read), ("write", &sandbox.write)].into_iter();
    let paths = paths.flat_map(|(verb, paths)| paths.iter().map(move |path| format!("{verb} {}", path.display())));
    let network = sandbox
        .hosts
        .iter()
        .map(|host| format!("reach {host}"))
        .chain(sandbox.ports.iter().map(|port| format!("reach :{port}")));
    ["confined".into()].into_iter().chain(paths).chain(network).collect()
}
