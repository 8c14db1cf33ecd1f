//! The flags that name callers, and say what each may use.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use mcp_bridge_common::config::Isolation;

use crate::config::access::AccessOptions;
use crate::config::grant_numbers::CALLERS;
use crate::config::plan::{BackPlan, ServerPlan};
use crate::config::sandbox_rules::{may_read_in, may_write};
use crate::config::usage;

#[derive(Args)]
pub(super) struct CallerFlags {
    /// Require one of the named keys in this file, which the verb `keys` writes
    #[arg(long, value_name = "FILE")]
    pub(super) keys: Option<PathBuf>,
    /// Let each caller use only what its roles in this file allow
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub(super) access: Option<PathBuf>,
    /// The claim of a token that lists its groups, or a path such as realm_access.roles
    #[arg(long, value_name = "CLAIM", default_value = "groups", hide_short_help = true)]
    pub(super) groups_claim: String,
}

impl CallerFlags {
    pub(super) fn options(&self) -> AccessOptions {
        AccessOptions { keys: self.keys.clone(), roles: self.access.clone() }
    }

    /// `store` is that of `--login`.
    pub(super) fn apply(&self, plan: &mut ServerPlan, store: Option<PathBuf>) -> Result<()> {
        plan.config.access.callers_grant = self.options().is_live().then_some(CALLERS);
        plan.config.access.roles = self.access.is_some();
        let BackPlan::Process(launch) = &plan.back else { return Ok(()) };
        if let Some(store) = store.as_ref().filter(|store| may_read_in(launch, store)) {
            return Err(usage(format!(
                "a confined server may read the store {}; move it with --login-store",
                store.display()
            )));
        }
        let takes_roots = plan.config.http().is_some_and(|http| http.isolate != Isolation::None);
        if self.access.is_some() && takes_roots && launch.sandbox.is_none() {
            let name = plan.config.access.server_name.as_deref().unwrap_or("the server");
            plan.notices.push(format!("{name} gets each caller's roots, which may replace the folders in its command; if it reads files, confine it with --sandbox"));
        }
        for file in self.keys.iter().chain(&self.access).chain(&store) {
            let refusal = format!(
                "a confined server may write to {}, and could so admit anybody; move that file",
                file.display()
            );
            ensure!(!may_write(launch, file), usage(refusal));
        }
        Ok(())
    }
}
