//! What to run. Every verb that bridges is one of these.

use std::path::PathBuf;
use std::sync::Arc;

use mcp_bridge_common::config::{Config, Front};
use mcp_bridge_process::Launch;

use super::edge::EdgePlan;
use super::files::FileGrants;
use super::grant_numbers::FIRST_PLUGIN;
use super::listener::ListenerOptions;
use super::members::Members;
use super::observers::ObserverOptions;
use super::observing::ObservingOptions;
use super::personal::Credentials;
use super::plugins::PluginOptions;
use super::source::FileWatch;
use super::target::Target;
use crate::wasm::{Checksum, WasmLimits};

pub(crate) struct Plan {
    pub(crate) mode: Mode,
    /// Of each instance of the core.
    pub(crate) limits: WasmLimits,
    pub(crate) checksums: Vec<Checksum>,
    pub(crate) observing: ObservingOptions,
    pub(crate) warnings: Vec<String>,
}

#[expect(clippy::large_enum_variant, reason = "a run has one")]
pub(crate) enum Mode {
    /// With the client to start, if it is not on our own streams.
    Stdio {
        client: Option<Launch>,
        server: ServerPlan,
    },
    Http {
        listener: ListenerOptions,
        server: ServerPlan,
        is_demo: bool,
    },
    ServerSet(SetPlan),
    /// The component is served through `wasi:http`, and not through `step`.
    Edge {
        listener: ListenerOptions,
        edge: EdgePlan,
    },
}

pub(crate) struct SetPlan {
    pub(crate) front: SetFront,
    pub(crate) servers: Vec<NamedPlan>,
    /// With stdio there is always one.
    pub(crate) merger: Option<ServerPlan>,
    pub(crate) list: Option<WatchedList>,
}

#[expect(clippy::large_enum_variant, reason = "a run has one")]
pub(crate) enum SetFront {
    Http(Box<ListenerOptions>),
    Stdio { client: Option<Launch> },
}

/// Gives the servers as the file has them now, and adds its warnings to the list that it is given.
pub(crate) type ListReader = Box<dyn Fn(&mut Vec<String>) -> anyhow::Result<Vec<NamedPlan>> + Send>;

pub(crate) struct WatchedList {
    pub(crate) file: FileWatch,
    pub(crate) read: ListReader,
}

/// One server: its core's configuration, and all that the core is granted.
#[derive(Clone)]
pub(crate) struct ServerPlan {
    /// It holds no secret.
    pub(crate) config: Config,
    pub(crate) back: BackPlan,
    pub(crate) files: FileGrants,
    pub(crate) plugins: PluginOptions,
    pub(crate) observers: ObserverOptions,
    /// Where its lists are kept, if it is lazy.
    pub(crate) catalog: Option<PathBuf>,
    /// What the user should hear of how it came about.
    pub(crate) notices: Vec<String>,
}

/// The part of the back end that the core is not told.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a server has one")]
pub(crate) enum BackPlan {
    Process(Launch),
    Remote(Box<Target>),
    Merge(Members),
    /// Mocks or a replay stand in for the server.
    None,
}

/// A server of a set. One that is wrong fails alone.
pub(crate) struct NamedPlan {
    /// None for the one at the usual paths.
    pub(crate) name: Option<String>,
    pub(crate) plan: anyhow::Result<ServerPlan>,
    /// Of its merged tools, if that is not its name.
    pub(crate) prefix: Option<String>,
    /// Equal for entries that mean the same.
    pub(crate) fingerprint: String,
    /// With it, `plan` is of a merger that leads each caller to an instance of their own.
    pub(crate) personal: Option<Arc<PersonalPlan>>,
}

/// A server that has an instance for each caller, with that caller's credentials.
pub(crate) struct PersonalPlan {
    pub(crate) name: String,
    pub(crate) credentials: Credentials,
    /// With none of them in it yet.
    pub(crate) plan: ServerPlan,
}

impl Mode {
    pub(crate) fn listener(&self) -> Option<&ListenerOptions> {
        match self {
            Self::Stdio { .. } | Self::ServerSet(SetPlan { front: SetFront::Stdio { .. }, .. }) => None,
            Self::Http { listener, .. } | Self::Edge { listener, .. } => Some(listener),
            Self::ServerSet(SetPlan { front: SetFront::Http(listener), .. }) => Some(listener),
        }
    }

    /// None at the edge.
    pub(crate) fn servers(&self) -> Vec<&ServerPlan> {
        match self {
            Self::Stdio { server, .. } | Self::Http { server, .. } => vec![server],
            Self::ServerSet(set) => {
                let personal = set.servers.iter().flat_map(|server| &server.personal).map(|personal| &personal.plan);
                set.servers.iter().flat_map(|server| &server.plan).chain(personal).chain(&set.merger).collect()
            }
            Self::Edge { .. } => Vec::new(),
        }
    }

    pub(crate) fn configs(&self) -> Vec<&Config> {
        match self {
            Self::Edge { edge, .. } => vec![&edge.config],
            _ => self.servers().into_iter().map(|server| &server.config).collect(),
        }
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        let keys = self.listener().into_iter().flat_map(|listener| listener.rules.api_keys.clone());
        let of_edge = if let Self::Edge { edge, .. } = self { edge.secrets() } else { Vec::new() };
        let of_login = self.listener().into_iter().flat_map(|listener| &listener.login).flat_map(|it| it.secrets());
        keys.chain(of_login).chain(self.servers().into_iter().flat_map(ServerPlan::secrets)).chain(of_edge).collect()
    }
}

impl ServerPlan {
    /// With no file, plugin or observer.
    pub(crate) fn bare(config: Config, back: BackPlan) -> Self {
        let (files, (plugins, observers, catalog, notices)) = (FileGrants::new(FIRST_PLUGIN, 0), Default::default());
        Self { config, back, files, plugins, observers, catalog, notices }
    }

    /// If so, a process gets our signals, and we last as long as it does.
    pub(crate) fn is_transparent(&self) -> bool {
        self.config.front == Front::Stdio { transparent: true }
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        if let BackPlan::Remote(target) = &self.back { target.secrets() } else { Vec::new() }
    }
}

impl BackPlan {
    /// For people.
    pub(crate) fn title(&self) -> String {
        match self {
            Self::Process(launch) => launch.command.join(" ".as_ref()).to_string_lossy().into_owned(),
            Self::Remote(target) => target.url.origin().ascii_serialization() + target.url.path(),
            Self::Merge(_) => "merged".into(),
            Self::None => "mock".into(),
        }
    }
}
