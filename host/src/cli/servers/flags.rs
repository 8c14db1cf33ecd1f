//! The flags that name an editor's list of servers, and one server of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use mcp_bridge_process::read_env_file;

use crate::cli::child::ChildFlags;
use crate::cli::guard_check::GuardCheck;
use crate::config::personal::NEEDS_LOGIN;
use crate::config::server_list::{self, Entry, EntryState, ListContext, ListedServer};
use crate::config::usage;

#[derive(Args)]
pub(in crate::cli) struct ListFlags {
    /// Read the servers from an editor's MCP config; --server NAME picks one
    #[arg(long, aliases = ["config", "named-server-config"], value_name = "FILE")]
    servers: Option<PathBuf>,
    /// Pick the server with this name from --servers
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    server: Option<String>,
    /// Read values for each ${NAME} in the --servers file from this env file, which the servers do not get;
    /// repeatable
    #[arg(long, value_name = "FILE", requires = "servers", hide_short_help = true)]
    servers_env_file: Vec<PathBuf>,
}

impl ListFlags {
    pub(in crate::cli) fn file(&self) -> Option<&Path> {
        self.servers.as_deref()
    }

    pub(in crate::cli) fn name(&self) -> Option<&str> {
        self.server.as_deref()
    }

    /// Empty without a list. `child` is there under the verbs that have its flags.
    pub(in crate::cli) fn entries(
        &self,
        child: Option<&ChildFlags>,
        guards: &GuardCheck,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Entry>> {
        let Some(file) = &self.servers else { return Ok(Vec::new()) };
        let mut context = ListContext::default();
        for file in &self.servers_env_file {
            context.variables.extend(read_env_file(file)?);
        }
        guards.check_variables(&context.variables, "--servers-env-file", warnings)?;
        if let Some(child) = child {
            context.variables.extend_from_slice(child.variables()?);
            context.workspace.clone_from(&child.cwd);
        }
        server_list::read(file, &context).map_err(|error| usage(format!("{error:#}")))
    }

    /// The chosen server, with its name, if there is a list. A list with just one needs no name.
    pub(in crate::cli) fn pick(
        &self,
        child: Option<&ChildFlags>,
        guards: &GuardCheck,
        warnings: &mut Vec<String>,
    ) -> Result<Option<(String, ListedServer)>> {
        let Some(file) = self.servers.as_deref().map(Path::display) else {
            let refusal = || usage("--server names an entry of a list, and needs --servers FILE");
            return if self.server.is_some() { Err(refusal()) } else { Ok(None) };
        };
        let mut entries = self.entries(child, guards, warnings)?;
        let on = entries.iter().filter(|entry| matches!(entry.state, EntryState::On(_) | EntryState::Wrong(_)));
        let names: Vec<&str> = on.map(|entry| entry.name.as_str()).collect();
        let choice = format!("{file} has: {}", names.join(", "));
        let name = match (self.name(), &names[..]) {
            (Some(name), _) | (None, &[name]) => name.to_owned(),
            (None, []) => entries[0].name.clone(),
            (None, _) => {
                return Err(usage(format!("choose one with --server NAME, or take all with --merge; {choice}")));
            }
        };
        let place = entries.iter().position(|entry| entry.name == name);
        let entry = entries.swap_remove(place.ok_or_else(|| usage(format!("no server is named {name}; {choice}")))?);
        warnings.extend(entry.warnings);
        if matches!(&entry.state, EntryState::On(server) if server.credentials.is_some()) {
            return Err(usage(format!("{name}: {NEEDS_LOGIN}")));
        }
        match entry.state {
            EntryState::On(server) => Ok(Some((name, *server))),
            EntryState::Off(cause) => Err(usage(format!("{name} is disabled in {file}: {cause}"))),
            EntryState::Skipped(cause) | EntryState::Wrong(cause) => Err(usage(format!("{name}: {cause}"))),
        }
    }
}
