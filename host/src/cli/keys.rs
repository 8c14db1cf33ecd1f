//! `keys`: the named keys of `--keys`.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::commands::keys;
use crate::config::access::check_name;

const EXAMPLES: &str = "Examples:
  mcp-bridge-host keys add ada --keys keys.json --expires 90d
  mcp-bridge-host keys revoke ada --keys keys.json";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct KeysArgs {
    #[command(subcommand)]
    action: Action,
    /// The file of keys
    #[arg(long, value_name = "FILE", global = true, default_value = "keys.json")]
    keys: PathBuf,
}

#[derive(Subcommand)]
enum Action {
    /// Make a key, and print it; it is never shown again
    Add {
        /// Whose key it is
        #[arg(value_parser = |name: &str| check_name(name).map(|()| name.to_owned()))]
        name: String,
        /// When the key stops working: a time from now such as 90d, or a date in UTC such as 2030-01-31
        #[arg(long, value_name = "WHEN", value_parser = expiry)]
        expires: Option<SystemTime>,
    },
    /// Show each key's name, and when it was made and expires
    List,
    /// Remove a key; a running bridge ends its sessions within two seconds
    Revoke {
        /// Whose key it is
        name: String,
    },
}

impl KeysArgs {
    pub(crate) fn run(self) -> Result<()> {
        match self.action {
            Action::Add { name, expires } => keys::add(&self.keys, &name, expires),
            Action::List => keys::list(&self.keys),
            Action::Revoke { name } => keys::revoke(&self.keys, &name),
        }
    }
}

fn expiry(text: &str) -> Result<SystemTime, String> {
    let (text, now) = (text.trim(), SystemTime::now());
    if text.parse::<f64>().is_ok() {
        return Err(format!("give it a unit, as in {text}d or {text}h"));
    }
    let dated = humantime::parse_rfc3339_weak(text).or_else(|_| humantime::parse_rfc3339(&format!("{text}T00:00:00Z")));
    // The file has whole seconds, and a key must not end sooner than was asked.
    let counted =
        || mcp_bridge_common::units::period(text).map(|period| now + period + std::time::Duration::from_millis(999));
    let time = dated.or_else(|_| counted()).map_err(|_| "expected a time such as 90d, or a date such as 2030-01-31")?;
    if time > now { Ok(time) } else { Err("that is in the past".into()) }
}
