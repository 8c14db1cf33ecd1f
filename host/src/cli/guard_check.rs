//! Guards of ours that were put where they guard nothing: after a command, or among its variables.

use std::path::Path;

use anyhow::Result;

use super::listener::ListenerFlags;
use super::policy::PolicyFlags;
use super::variables::API_KEY_VARIABLE;
use crate::config::server_list::{Program, is_bridge};
use crate::config::usage;

/// The grants of `--sandbox` are not here: a missing one fails closed, and Deno has the same flags.
const SERVER_FLAGS: &str = "allow-tool deny-tool ignore-tool pin-tools plugin sandbox sha256 block-unmocked audit \
    max-server-memory max-server-processes max-server-files";
const KEY_FLAGS: &str = "api-key apiKey keys oauth-issuer login-issuer";
const ENDPOINT_FLAGS: &str =
    "access oauth-audience oauth-scope tls-cert rate-limit isolate max-sessions max-connections";

/// Those that the command line has set up.
pub(super) struct GuardCheck<'a> {
    /// None where there is no endpoint.
    pub(super) listener: Option<&'a ListenerFlags>,
    pub(super) policy: &'a PolicyFlags,
}

impl GuardCheck<'_> {
    /// Such a word still goes to the command, which may have a flag of that name.
    pub(super) fn check_command(&self, command: &[impl AsRef<Path>], warnings: &mut Vec<String>) {
        // Many servers take an --api-key of their own, so that is worth a warning only while we have none.
        let keys = self.listener.filter(|listener| listener.is_open()).map(|_| KEY_FLAGS);
        let flags = [Some(SERVER_FLAGS), keys, self.listener.map(|_| ENDPOINT_FLAGS)];
        warnings.extend(flags_in(command, flags.into_iter().flatten()).map(|flag| {
            format!(
                "--{flag} follows the command, so the command gets it and the bridge does not enforce it; \
                 put it before the command"
            )
        }));
    }

    pub(super) fn check_entry(&self, name: &str, program: &Program, warnings: &mut Vec<String>) -> Result<()> {
        warnings.extend(flags_in(&program.command, [SERVER_FLAGS]).map(|flag| {
            format!(
                "--{flag} is an argument of the server {name}, and the bridge does not enforce it; \
                 give it to the bridge instead"
            )
        }));
        match is_bridge(&program.command) {
            true => Ok(()),
            false => self.check_variables(&program.env, &format!("the entry {name}"), warnings),
        }
    }

    /// An error where the bridge would run with no guard of that kind.
    pub(super) fn check_variables(
        &self,
        variables: &[(String, String)],
        place: &str,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        for (name, _) in variables.iter().filter(|(_, value)| !value.trim().is_empty()) {
            let Some(flag) = self.flag_for(name) else { continue };
            let remedy = match flag {
                "api-key" => {
                    format!("the key belongs in --api-key, or in {API_KEY_VARIABLE} of the bridge's own environment")
                }
                _ => format!("give --{flag}"),
            };
            let finding = format!("{name} in {place} is for the server, and does not configure the bridge");
            if has(KEY_FLAGS, flag) && self.listener.is_some_and(|listener| listener.expect_guard("").is_err()) {
                return Err(usage(format!(
                    "{finding}, so the endpoint would be open: {remedy}; or confirm with --no-auth"
                )));
            }
            if matches!(flag, "allow-tool" | "deny-tool") && !self.policy.has_globs() {
                return Err(usage(format!("{finding}, so every tool would be offered: {remedy}")));
            }
            warnings.push(format!("{finding}; {remedy}"));
        }
        Ok(())
    }

    /// Our own environment may be shared with a replica, so this never stops the start.
    pub(super) fn check_environment(&self, warnings: &mut Vec<String>) {
        let names = std::env::vars_os().filter(|(_, value)| !value.is_empty()).flat_map(|(name, _)| name.into_string());
        for name in names {
            // Every verb that listens reads the key's.
            let flag = self.flag_for(&name).filter(|flag| *flag != "api-key");
            warnings.extend(flag.map(|flag| format!("{name} has no effect under this verb; give --{flag}")));
        }
    }

    /// The guard that a variable would stand for under `edge`, if this verb has it.
    fn flag_for(&self, variable: &str) -> Option<&'static str> {
        let name = variable.to_ascii_lowercase().replace('_', "-");
        let name = if name == "mcp-proxy-api-key" { "api-key" } else { name.strip_prefix("mcp-bridge-")? };
        let of_endpoint = self.listener.into_iter().flat_map(|_| [KEY_FLAGS, ENDPOINT_FLAGS]);
        of_endpoint.chain([SERVER_FLAGS]).flat_map(str::split_whitespace).find(|flag| *flag == name)
    }
}

fn has(flags: &str, flag: &str) -> bool {
    flags.split_whitespace().any(|listed| listed == flag)
}

/// None if the command is a bridge itself, and enforces them.
fn flags_in(
    command: &[impl AsRef<Path>],
    flags: impl IntoIterator<Item = &'static str>,
) -> impl Iterator<Item = &'static str> {
    let words = if is_bridge(command) { &[] } else { command };
    let is_given = move |flag: &&str| {
        let mut given = words.iter().filter_map(|word| word.as_ref().to_str()?.strip_prefix("--"));
        given.any(|word| word.split('=').next() == Some(flag))
    };
    flags.into_iter().flat_map(str::split_whitespace).filter(is_given)
}
