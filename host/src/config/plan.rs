//! What to run. Every verb is one of these.

use std::time::Duration;

use mcp_bridge_process::Launch;

use super::edge::EdgeOptions;
use super::files::FileGrants;
use super::listener::ListenerOptions;
use super::observers::ObserverOptions;
use super::plugins::PluginOptions;
use super::target::Target;
use crate::wasm::{Checksum, WasmLimits};

pub(crate) struct Plan {
    pub(crate) front: FrontPlan,
    pub(crate) back: BackPlan,
    /// For the core. It holds no secret.
    pub(crate) config: serde_json::Map<String, serde_json::Value>,
    pub(crate) limits: WasmLimits,
    pub(crate) checksums: Vec<Checksum>,
    pub(crate) max_message: usize,
    /// How long the core may take to stop.
    pub(crate) drain_timeout: Duration,
    pub(crate) files: FileGrants,
    pub(crate) plugins: PluginOptions,
    pub(crate) observers: ObserverOptions,
    /// With it, the component is served through `wasi:http`, and not through `step`.
    pub(crate) edge: Option<EdgeOptions>,
    pub(crate) notices: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

pub(crate) enum FrontPlan {
    /// With the client to start, if it is not on our own streams.
    Stdio(Option<Launch>),
    Http {
        options: Box<ListenerOptions>,
        path: String,
        is_demo: bool,
    },
    /// A server of a set, behind another plan's HTTP front.
    Shared,
}

pub(crate) enum BackPlan {
    /// A transparent one gets our signals, and we last as long as it does.
    Process {
        launch: Launch,
        is_transparent: bool,
    },
    Remote(Box<Target>),
    /// Mocks or a replay stand in for the server.
    None {
        is_transparent: bool,
    },
    Set(Vec<NamedPlan>),
}

pub(crate) struct NamedPlan {
    /// None for the one at the usual paths.
    pub(crate) name: Option<String>,
    pub(crate) plan: anyhow::Result<Plan>,
}

impl BackPlan {
    pub(crate) fn is_transparent(&self) -> bool {
        matches!(self, Self::Process { is_transparent: true, .. } | Self::None { is_transparent: true })
    }

    /// For people.
    pub(crate) fn title(&self) -> String {
        match self {
            Self::Process { launch, .. } => launch.command.join(" ".as_ref()).to_string_lossy().into_owned(),
            Self::Remote(target) => target.url.origin().ascii_serialization() + target.url.path(),
            Self::None { .. } | Self::Set(_) => "mock".into(),
        }
    }
}

impl Plan {
    pub(crate) fn secrets(&self) -> Vec<String> {
        let inbound =
            if let FrontPlan::Http { options, .. } = &self.front { options.rules.api_keys.clone() } else { Vec::new() };
        let outbound = match &self.back {
            BackPlan::Remote(target) => target.secrets(),
            BackPlan::Set(servers) => servers.iter().flat_map(|server| &server.plan).flat_map(Self::secrets).collect(),
            BackPlan::Process { .. } | BackPlan::None { .. } => Vec::new(),
        };
        [inbound, outbound, self.edge.iter().flat_map(EdgeOptions::secrets).collect()].concat()
    }
}
