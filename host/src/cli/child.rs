//! The flags that set a server's process up, under `serve`, `stdio` and `doctor`.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use mcp_bridge_process::{Launch, read_env_file};

use super::common;
use super::guard_check::GuardCheck;
use super::sandbox::SandboxFlags;
use crate::config::server_list::EntrySandbox;
use crate::config::usage;

#[derive(Args)]
pub(super) struct ChildFlags {
    /// Set a variable for the server; NAME alone passes on the bridge's own value; repeatable
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Give the server the environment variables in this file; repeatable, and a later file wins
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub(super) env_file: Vec<PathBuf>,
    /// The server's working directory
    #[arg(long, value_name = "FOLDER", hide_short_help = true)]
    pub(super) cwd: Option<PathBuf>,
    #[command(flatten)]
    pub(super) sandbox: SandboxFlags,
    /// An env file may be a pipe, which can be read only once.
    #[arg(skip)]
    variables: OnceCell<Vec<(String, String)>>,
}

impl ChildFlags {
    /// For a verb that has only the sandbox's flags.
    pub(super) fn with_sandbox(sandbox: SandboxFlags) -> Self {
        Self { env: Vec::new(), env_file: Vec::new(), cwd: None, sandbox, variables: OnceCell::new() }
    }

    /// Stops the start, or warns, if a guard of ours was given to the server.
    pub(super) fn check(&self, guards: &GuardCheck, warnings: &mut Vec<String>) -> Result<()> {
        guards.check_environment(warnings);
        guards.check_variables(self.variables()?, "--env-file or --env", warnings)
    }

    /// Beside a whole list.
    pub(super) fn sharing_warning(&self) -> Option<String> {
        let warning = "every server that the list starts gets all the variables of --env-file; \
                       to fill in only the list's ${NAME}s, use --servers-env-file";
        (!self.env_file.is_empty()).then(|| warning.into())
    }

    pub(super) fn launch(
        &self,
        command: Vec<OsString>,
        guards: &GuardCheck,
        warnings: &mut Vec<String>,
    ) -> Result<Launch> {
        guards.check_command(&command, warnings);
        let env = self.variables()?.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut launch = Launch { cwd: self.cwd.clone(), env, ..common::launch(command) };
        self.sandbox.apply(&mut launch, EntrySandbox::NONE, warnings)??;
        launch.check()?;
        Ok(launch)
    }

    /// A later one beats an earlier one.
    pub(super) fn variables(&self) -> Result<&[(String, String)]> {
        if let Some(variables) = self.variables.get() {
            return Ok(variables);
        }
        let mut variables = Vec::new();
        for file in &self.env_file {
            variables.extend(read_env_file(file)?);
        }
        for assignment in &self.env {
            let given = assignment.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
            let pair = given.or_else(|| Some((assignment.clone(), std::env::var(assignment).ok()?)));
            let pair = pair.filter(|(name, _)| !name.is_empty());
            variables
                .push(pair.ok_or_else(|| usage("an --env must look like NAME=VALUE, or name a variable that is set"))?);
        }
        Ok(self.variables.get_or_init(|| variables))
    }
}
