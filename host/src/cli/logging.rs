//! The flags of the log.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use mcp_bridge_common::config::LogLevel;

use crate::telemetry::log::{self, Format};

#[derive(Args, Clone)]
#[command(next_help_heading = "Logging")]
pub(crate) struct LogFlags {
    /// How much to log [default: info]
    #[arg(long, alias = "logLevel", value_name = "LEVEL", ignore_case = true)]
    log_level: Option<LevelFlag>,
    /// The same as --log-level debug
    #[arg(long, conflicts_with = "silent", hide = true)]
    debug: bool,
    /// The same as --log-level none
    #[arg(long, hide = true)]
    silent: bool,
    /// Whether each line of the log is plain text or a JSON object
    #[arg(long, value_name = "FORMAT", default_value = "text", hide_short_help = true)]
    log_format: FormatFlag,
    /// Append the log to this file, instead of writing it to stderr
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    log_file: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum LevelFlag {
    #[value(alias = "off")]
    None,
    Error,
    #[value(alias = "warning")]
    Warn,
    #[value(alias = "information")]
    Info,
    #[value(alias = "trace")]
    Debug,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatFlag {
    Text,
    Json,
}

impl LogFlags {
    /// Other programs read `$LOG_LEVEL` too, and know levels that we do not.
    pub(super) fn fall_back_to(&mut self, level: Option<String>) {
        self.log_level = self.log_level.or_else(|| LevelFlag::from_str(&level?, true).ok());
    }

    pub(super) fn level(&self) -> LogLevel {
        match self.log_level {
            _ if self.debug => LogLevel::Debug,
            _ if self.silent => LogLevel::None,
            Some(LevelFlag::None) => LogLevel::None,
            Some(LevelFlag::Error) => LogLevel::Error,
            Some(LevelFlag::Warn) => LogLevel::Warn,
            Some(LevelFlag::Info) | None => LogLevel::Info,
            Some(LevelFlag::Debug) => LogLevel::Debug,
        }
    }

    /// `secrets` are redacted from every line.
    pub(crate) fn start(&self, secrets: Vec<String>) -> Result<()> {
        let format = match self.log_format {
            FormatFlag::Text => Format::Text,
            FormatFlag::Json => Format::Json,
        };
        log::start(self.level(), format, self.log_file.as_deref(), secrets)
    }
}
