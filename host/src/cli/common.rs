//! The flags of every verb.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use mcp_bridge_process::Launch;
use serde::Serialize;
use serde_json::{Value, json};

use super::interceptors::{InterceptorFlags, LoadedInterceptors};
use super::logging::LogFlags;
use super::policy::PolicyFlags;
use super::units::{self, Seconds};
use super::variables;
use crate::config;
use crate::config::plan::{BackPlan, FrontPlan, Plan};
use crate::wasm::{Checksum, WasmLimits};

/// A 32-bit core cannot hold much more, with room to edit it.
const LARGEST_MESSAGE: usize = 1 << 30;

#[derive(Args, Serialize)]
#[command(next_help_heading = "Protocol and limits")]
#[serde(rename_all = "camelCase")]
pub(super) struct CommonFlags {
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
    pub(super) policy: PolicyFlags,
    #[command(flatten)]
    #[serde(skip)]
    pub(super) interceptors: InterceptorFlags,
    #[command(flatten)]
    #[serde(skip)]
    pub(super) logging: LogFlags,
}

impl CommonFlags {
    pub(super) fn max_message(&self) -> usize {
        self.max_message.unwrap_or(mcp_bridge_common::defaults::MAX_MESSAGE)
    }

    /// `settings` are the verb's own parts of the core's configuration.
    pub(super) fn into_plan(
        self,
        front: FrontPlan,
        back: BackPlan,
        settings: &[Value],
        warnings: Vec<String>,
    ) -> Result<(Plan, LogFlags)> {
        Ok((self.plan(front, back, None, settings, warnings)?, self.logging))
    }

    /// `server` is its name in a list.
    pub(super) fn plan(
        &self,
        front: FrontPlan,
        mut back: BackPlan,
        server: Option<&str>,
        settings: &[Value],
        mut warnings: Vec<String>,
    ) -> Result<Plan> {
        if self.max_message() > LARGEST_MESSAGE {
            return Err(config::usage("--max-message can be at most 1GiB"));
        }
        let LoadedInterceptors { config: chain, files, plugins, observers, notices } =
            self.interceptors.load(&back, self.max_message(), &mut warnings)?;
        if let BackPlan::Process { launch, .. } = &mut back {
            launch.inherit_stderr &= !observers.want_stderr() && plugins.plugins.is_empty();
        }
        let shape = json!({
            "front": if let FrontPlan::Stdio(_) = front { "stdio" } else { "http" },
            "back": match back {
                BackPlan::Process { .. } => "process",
                BackPlan::Remote(_) => "remote",
                BackPlan::None { .. } | BackPlan::Set(_) => "none",
            },
            "transparent": back.is_transparent(),
            "logLevel": self.logging.level(),
        });
        // Each server of a set has a plan, and a policy, of its own.
        let policy =
            if let BackPlan::Set(_) = back { Value::Null } else { self.policy.load(settings, &files, server)? };
        let parts = [shape, chain, policy, json!(self)];
        let fields = parts.iter().chain(settings).filter_map(Value::as_object).flatten();
        let config =
            fields.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone())).collect();
        let limits = WasmLimits { memory: self.max_memory, step_time: self.step_timeout.0 };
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
            variables::API_KEY_VARIABLE.into(),
            variables::SECRET_VARIABLE.into(),
            variables::FOREIGN_KEY_VARIABLE.into(),
        ],
        ..Launch::default()
    }
}
