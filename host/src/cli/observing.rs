//! The flags of the audit, the metrics and the status page.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::credentials::{Credential, CredentialParser};
use super::otlp;
use crate::config::observing::ObservingOptions;
use crate::config::plan::{Mode, Plan, SetFront};
use crate::config::usage;

#[derive(Args, Clone)]
#[command(next_help_heading = "Audit, metrics and status")]
pub(super) struct ObservingFlags {
    /// Append a JSON line for each request to this file; - is stdout
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    audit: Option<PathBuf>,
    /// Put each call's arguments in the audit too, with what looks like a secret redacted
    #[arg(long, requires = "audit", hide_short_help = true)]
    audit_arguments: bool,
    /// Serve Prometheus metrics at /metrics
    #[arg(long, hide_short_help = true)]
    pub(super) metrics: bool,
    /// A key that opens /metrics, and nothing else; ${NAME} and @FILE work
    #[arg(long, value_name = "KEY", requires = "metrics", value_parser = CredentialParser::Keys, hide_short_help = true)]
    metrics_key: Vec<Credential>,
    /// Serve a status page at /status, and print the link that opens it
    #[arg(long, hide_short_help = true)]
    pub(super) status: bool,
    /// Where the client is on stdio, serve the status page and the metrics on this loopback port [default: a free one]
    #[arg(long, value_name = "PORT", hide_short_help = true)]
    status_port: Option<u16>,
}

impl ObservingFlags {
    pub(super) fn apply(self, plan: &mut Plan) -> Result<()> {
        let Self { audit, audit_arguments, metrics, metrics_key, status, status_port } = self;
        let has_endpoint = plan.mode.listener().is_some();
        let is_stdout_free = match &plan.mode {
            Mode::Stdio { client, .. } => client.is_some(),
            Mode::ServerSet(set) => !matches!(set.front, SetFront::Stdio { client: None }),
            Mode::Http { .. } | Mode::Edge { .. } => true,
        };
        let refusals = [
            (
                audit.as_ref().is_some_and(|file| file == "-") && !is_stdout_free,
                "--audit - needs stdout, which carries the protocol here; name a file",
            ),
            (
                has_endpoint && status_port.is_some(),
                "--status-port is for a client on stdio; here the page is at the endpoint's own port",
            ),
            (
                !has_endpoint && metrics && status_port.is_none(),
                "--metrics is about the bridge's own endpoint, and needs --port or --status-port",
            ),
            (status_port.is_some() && !metrics && !status, "--status-port needs --status or --metrics"),
        ];
        refusals.into_iter().try_for_each(|(is_so, reason)| if is_so { Err(usage(reason)) } else { Ok(()) })?;
        let metrics_keys =
            Vec::from_iter(metrics_key.iter().flat_map(|key| &key.secrets).map(|key| key.trim().to_owned()));
        ensure!(!metrics_keys.iter().any(String::is_empty), usage("--metrics-key is empty"));
        ensure!(
            !metrics_keys.iter().any(|key| Path::new(key).is_file()),
            usage("--metrics-key is the name of a file; to read the key from it, put @ before it")
        );
        let port = (!has_endpoint && (status || metrics)).then(|| status_port.unwrap_or_default());
        let otlp = otlp::from_environment(&mut plan.warnings);
        plan.observing =
            ObservingOptions { audit, audits_arguments: audit_arguments, metrics, metrics_keys, status, port, otlp };
        Ok(())
    }
}
