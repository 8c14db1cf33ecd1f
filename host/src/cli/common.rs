//! The flags of every verb.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use mcp_bridge_common::config::{
    Back, Config, Front, Isolation, Limits, Remote, Reporting, Server, ServerEra, Timeouts,
};
use mcp_bridge_process::Launch;

use super::interceptors::{InterceptorFlags, LoadedInterceptors};
use super::logging::LogFlags;
use super::policy::PolicyFlags;
use super::units::{self, Seconds, Size};
use super::variables;
use crate::config;
use crate::config::grant_numbers::STATUS;
use crate::config::plan::{BackPlan, Mode, Plan, ServerPlan};
use crate::config::server_list::ToolFilter;
use crate::wasm::{Checksum, WasmLimits};

/// A 32-bit core cannot hold much more, with room to edit it.
const LARGEST_MESSAGE: usize = 1 << 30;
const ERAS: &[(&str, ServerEra)] =
    &[("auto", ServerEra::Auto), ("legacy", ServerEra::Legacy), ("modern", ServerEra::Modern)];

#[derive(Args)]
#[command(next_help_heading = "Protocol and limits")]
pub(super) struct CommonFlags {
    /// Fail a call if the server is silent about it for this long [default: never]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    pub(super) timeout: Option<Seconds>,
    /// Whether the server speaks MCP up to 2025-11-25 (legacy) or 2026-07-28 (modern); auto detects it [default: auto]
    #[arg(long, value_name = "ERA", value_parser = units::choice(ERAS), hide_short_help = true)]
    server_era: Option<ServerEra>,
    /// Repair the server's JSON: replace invalid UTF-8 with U+FFFD, and NaN or Infinity with null
    #[arg(long, hide_short_help = true)]
    lenient_json: bool,
    /// How long the server may take to start and initialize [default: 120]
    #[arg(long, value_name = "TIME", value_parser = units::period, hide_short_help = true)]
    init_timeout: Option<Seconds>,
    /// Restart a server's process that stays silent for this long after a call has timed out; only for HTTP clients,
    /// and 0 turns it off [default: 30]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    hang_timeout: Option<Seconds>,
    /// How long a server request (sampling, elicitation, roots) may wait until the bridge knows which client it is for
    /// [default: 10]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    question_timeout: Option<Seconds>,
    /// How long a client may take to answer a server request [default: 600]
    #[arg(long, value_name = "TIME", value_parser = units::period, hide_short_help = true)]
    park_timeout: Option<Seconds>,
    /// How long open calls may go on after a signal tells the bridge to stop
    #[arg(long, value_name = "TIME", value_parser = units::duration, default_value_t = Seconds(Timeouts::default().drain), hide_short_help = true)]
    drain_timeout: Seconds,
    /// The size of the largest message, in either direction [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size, hide_short_help = true)]
    max_message: Option<usize>,
    /// How deeply the JSON of a message may nest [default: 512]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024), hide_short_help = true)]
    max_depth: Option<u32>,
    /// How many calls may be open at once, over all clients [default: 1024]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), hide_short_help = true)]
    max_in_flight: Option<u32>,
    /// How many calls may stay open at a legacy server while their modern clients answer a server request
    /// [default: 1024]
    #[arg(long, value_name = "N", hide_short_help = true)]
    max_parked: Option<u32>,
    /// How many resources one client may subscribe to [default: 1024]
    #[arg(long, value_name = "N", hide_short_help = true)]
    max_subscriptions: Option<u32>,
    /// How much memory the core (the bridge's WebAssembly component) may use; a .wasm server may use as much
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| units::size(text).map(Size), default_value_t = Size(Limits::default().max_memory), hide_short_help = true)]
    max_memory: Size,
    /// How long the core, or a .wasm server, may compute without a pause
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "30", hide_short_help = true)]
    step_timeout: Seconds,
    /// Load a .wasm file only if it has this SHA-256 hash; give one for each file
    #[arg(long, value_name = "HEX", value_parser = Checksum::parse, hide_short_help = true)]
    sha256: Vec<Checksum>,
    #[command(flatten)]
    pub(super) policy: PolicyFlags,
    #[command(flatten)]
    pub(super) interceptors: InterceptorFlags,
    #[command(flatten)]
    pub(super) logging: LogFlags,
}

/// A server as the command line or an entry of a list names it.
pub(super) struct ChosenServer {
    pub(super) back: BackPlan,
    /// Counts only for a server at a URL.
    pub(super) remote: Remote,
    /// What its entry leaves on.
    pub(super) tools: ToolFilter,
    /// If its entry says.
    pub(super) isolate: Option<Isolation>,
    /// In its list.
    pub(super) name: Option<String>,
}

impl From<BackPlan> for ChosenServer {
    fn from(back: BackPlan) -> Self {
        Self { back, remote: Remote::default(), tools: ToolFilter::default(), isolate: None, name: None }
    }
}

impl CommonFlags {
    pub(super) fn max_message(&self) -> usize {
        self.max_message.unwrap_or(Limits::default().max_message)
    }

    pub(super) fn wasm_limits(&self) -> WasmLimits {
        WasmLimits { memory: self.max_memory.0, step_time: self.step_timeout.0 }
    }

    pub(super) fn plan(&self, mode: Mode, warnings: Vec<String>) -> (Plan, LogFlags) {
        (
            Plan {
                mode,
                limits: self.wasm_limits(),
                checksums: self.sha256.clone(),
                observing: Default::default(),
                warnings,
            },
            self.logging.clone(),
        )
    }

    /// `name` is the server's in the file of --pin-tools.
    pub(super) fn server_plan(
        &self,
        front: Front,
        ChosenServer { mut back, remote, tools, name: listed, .. }: ChosenServer,
        name: Option<&str>,
        warnings: &mut Vec<String>,
    ) -> Result<ServerPlan> {
        let kind = match back {
            BackPlan::Process(_) => Back::Process,
            BackPlan::Remote(_) => Back::Remote(remote),
            BackPlan::Merge(_) => Back::Merge,
            BackPlan::None => Back::None,
        };
        let mut config = self.config(front, kind)?;
        let LoadedInterceptors { interception, files, plugins, observers, notices } =
            self.interceptors.load(&back, self.max_message(), warnings)?;
        if let BackPlan::Process(launch) = &mut back {
            launch.inherit_stderr &= !observers.want_stderr() && plugins.plugins.is_empty();
        }
        config.interception = interception;
        config.policy =
            self.policy.load(self.policy.rules(&tools, listed.as_deref()), remote.transport, &files, name)?;
        config.access.server_name = listed.or(name.map(Into::into));
        config.reporting.status_grant = config.http().map(|_| STATUS);
        Ok(ServerPlan { config, back, files, plugins, observers, catalog: None, notices })
    }

    /// With no interceptor and no tool policy.
    pub(super) fn config(&self, front: Front, back: Back) -> Result<Config> {
        if self.max_message() > LARGEST_MESSAGE {
            return Err(config::usage("--max-message can be at most 1GiB"));
        }
        let server =
            Server { era: self.server_era.unwrap_or_default(), lenient_json: self.lenient_json, ..Server::default() };
        let reporting = Reporting { log_level: self.logging.level(), ..Reporting::default() };
        Ok(Config {
            front,
            back,
            server,
            limits: self.limits(),
            timeouts: self.timeouts(),
            reporting,
            ..Config::default()
        })
    }

    fn limits(&self) -> Limits {
        let defaults = Limits::default();
        let count = |flag: Option<u32>, default| flag.map_or(default, |count| count as usize);
        Limits {
            max_memory: self.max_memory.0,
            max_message: self.max_message(),
            max_depth: count(self.max_depth, defaults.max_depth),
            max_in_flight: count(self.max_in_flight, defaults.max_in_flight),
            max_parked: count(self.max_parked, defaults.max_parked),
            max_subscriptions: count(self.max_subscriptions, defaults.max_subscriptions),
        }
    }

    fn timeouts(&self) -> Timeouts {
        let defaults = Timeouts::default();
        Timeouts {
            call: self.timeout.map_or(defaults.call, Seconds::or_off),
            hang: self.hang_timeout.map_or(defaults.hang, Seconds::or_off),
            init: self.init_timeout.map_or(defaults.init, Into::into),
            server_request: self.question_timeout.map_or(defaults.server_request, Into::into),
            park: self.park_timeout.map_or(defaults.park, Into::into),
            drain: self.drain_timeout.0,
            ..defaults
        }
    }
}

/// A command that inherits our environment, but for our own secrets.
pub(super) fn launch(command: Vec<OsString>) -> Launch {
    Launch {
        command,
        hidden_env: vec![
            variables::LOGIN_SECRET_VARIABLE.into(),
            variables::STORE_KEY_VARIABLE.into(),
            variables::API_KEY_VARIABLE.into(),
            variables::SECRET_VARIABLE.into(),
            variables::FOREIGN_KEY_VARIABLE.into(),
        ],
        ..Launch::default()
    }
}
