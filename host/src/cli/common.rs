//! The flags of every verb.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use mcp_bridge_process::Launch;
use serde::Serialize;
use serde_json::{Value, json};

use super::intercepting::{Intercepting, Interception};
use super::policy::Policy;
use super::units::{self, Seconds};
use crate::log::{Format, Level};
use crate::plan::{Back, Front, Plan};
use crate::runtime::{Checksum, Limits};

/// A 32-bit core cannot hold much more, with room to edit it.
const LARGEST_MESSAGE: usize = 1 << 30;

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub(crate) struct Logging {
    /// [default: info]
    #[arg(long, alias = "logLevel", value_name = "LEVEL", ignore_case = true)]
    pub(super) log_level: Option<Level>,
    #[arg(long, conflicts_with = "silent", hide = true)]
    debug: bool,
    #[arg(long, hide = true)]
    silent: bool,
    #[arg(long, value_name = "FORMAT", default_value = "text", hide_short_help = true)]
    log_format: Format,
    /// Append the log to a file, and not to stderr
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    log_file: Option<PathBuf>,
}

impl Logging {
    fn level(&self) -> Level {
        match (self.debug, self.silent) {
            (true, _) => Level::Debug,
            (_, true) => Level::None,
            _ => self.log_level.unwrap_or(Level::Info),
        }
    }

    /// `secrets` are blotted out of every line.
    pub(crate) fn start(&self, secrets: Vec<String>) -> Result<()> {
        crate::log::start(self.level(), self.log_format, self.log_file.as_deref(), secrets)
    }
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Protocol and limits")]
#[serde(rename_all = "camelCase")]
pub(super) struct Common {
    /// Fail a call after this much silence from the server [default: never]
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(super) timeout: Option<Seconds>,
    /// Skip the detection of the server's era [default: auto]
    #[arg(long, value_name = "ERA", value_parser = ["auto", "legacy", "modern"], hide_short_help = true)]
    server_era: Option<String>,
    /// Repair a server's JSON: bytes that are not UTF-8 become U+FFFD, and NaN or Infinity null
    #[arg(long, hide_short_help = true)]
    lenient_json: bool,
    /// How long the server may take to start and initialize [default: 120]
    #[arg(long, value_name = "TIME", value_parser = units::period, hide_short_help = true)]
    init_timeout: Option<Seconds>,
    /// Restart a process behind HTTP that stays silent this long after a time-out; 0 is never [default: 30]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    hang_timeout: Option<Seconds>,
    /// How long a server's question may wait for its owner to be known [default: 10]
    #[arg(long, value_name = "TIME", value_parser = units::duration, hide_short_help = true)]
    question_timeout: Option<Seconds>,
    /// How long a client may take to answer a question [default: 600]
    #[arg(long, value_name = "TIME", value_parser = units::period, hide_short_help = true)]
    park_timeout: Option<Seconds>,
    /// How long open calls may go on after a signal
    #[arg(long, value_name = "TIME", value_parser = units::duration, default_value = "5", hide_short_help = true)]
    drain_timeout: Seconds,
    /// The largest message [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size, hide_short_help = true)]
    max_message: Option<usize>,
    /// The deepest nesting of JSON [default: 512]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024), hide_short_help = true)]
    max_depth: Option<u32>,
    /// Calls that await an answer [default: 1024]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), hide_short_help = true)]
    max_in_flight: Option<u32>,
    /// Modern calls that await their client's input [default: 1024]
    #[arg(long, value_name = "N", hide_short_help = true)]
    max_parked: Option<u32>,
    /// Resource subscriptions of one client [default: 1024]
    #[arg(long, value_name = "N", hide_short_help = true)]
    max_subscriptions: Option<u32>,
    /// The core's memory
    #[arg(long, value_name = "SIZE", value_parser = units::size, default_value = "4GiB", hide_short_help = true)]
    max_memory: usize,
    /// How long the core may run without returning
    #[arg(long, value_name = "TIME", value_parser = units::period, default_value = "30", hide_short_help = true)]
    #[serde(skip)]
    step_timeout: Seconds,
    /// Load only the .wasm files with these hashes; repeat it for each file
    #[arg(long, value_name = "HEX", value_parser = Checksum::parse, hide_short_help = true)]
    #[serde(skip)]
    sha256: Vec<Checksum>,
    #[command(flatten)]
    #[serde(skip)]
    pub(super) policy: Policy,
    #[command(flatten)]
    #[serde(skip)]
    pub(super) intercepting: Intercepting,
    #[command(flatten)]
    #[serde(skip)]
    pub(super) logging: Logging,
}

impl Common {
    pub(super) fn max_message(&self) -> usize {
        self.max_message.unwrap_or(mcp_bridge_common::defaults::MAX_MESSAGE)
    }

    /// `settings` are the verb's own parts of the core's configuration.
    pub(super) fn into_plan(
        self,
        front: Front,
        back: Back,
        settings: &[Value],
        warnings: Vec<String>,
    ) -> Result<(Plan, Logging)> {
        Ok((self.plan(front, back, None, settings, warnings)?, self.logging))
    }

    /// `server` is its name in a list.
    pub(super) fn plan(
        &self,
        front: Front,
        mut back: Back,
        server: Option<&str>,
        settings: &[Value],
        mut warnings: Vec<String>,
    ) -> Result<Plan> {
        if self.max_message() > LARGEST_MESSAGE {
            return Err(super::usage("--max-message can be at most 1GiB"));
        }
        let Interception { config: chain, files, plugins, observers, notices } =
            self.intercepting.load(&back, self.max_message(), &mut warnings)?;
        if let Back::Process { launch, .. } = &mut back {
            launch.inherit_stderr &= !observers.want_stderr() && plugins.plugins.is_empty();
        }
        let shape = json!({
            "front": if let Front::Stdio(_) = front { "stdio" } else { "http" },
            "back": match back {
                Back::Process { .. } => "process",
                Back::Remote(_) => "remote",
                Back::None { .. } | Back::Several(_) => "none",
            },
            "transparent": back.is_transparent(),
            "logLevel": self.logging.level(),
        });
        // Each of several servers has a plan, and a policy, of its own.
        let policy =
            if let Back::Several(_) = back { Value::Null } else { self.policy.load(settings, &files, server)? };
        let parts = [shape, chain, policy, json!(self)];
        let fields = parts.iter().chain(settings).filter_map(Value::as_object).flatten();
        let config =
            fields.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone())).collect();
        let limits = Limits { memory: self.max_memory, step_time: self.step_timeout.0 };
        let drain_timeout: Duration = self.drain_timeout.0;
        let max_message = self.max_message();
        let checksums = self.sha256.clone();
        Ok(Plan {
            edge: None,
            front,
            back,
            config,
            limits,
            checksums,
            max_message,
            drain_timeout,
            files,
            plugins,
            observers,
            notices,
            warnings,
        })
    }
}

/// A command that inherits our environment, but for our own secrets.
pub(super) fn launch(command: Vec<OsString>) -> Launch {
    Launch {
        command,
        hidden_env: vec![
            super::listening::API_KEY_VARIABLE.into(),
            super::edge::SECRET_VARIABLE.into(),
            "MCP_PROXY_API_KEY".into(),
        ],
        ..Launch::default()
    }
}
