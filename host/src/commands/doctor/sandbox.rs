//! What a confined server tried that was not granted, and the flags to add.

use mcp_bridge_process::{Launch, Refusal, Sandbox, check_supervision};

use super::report::Report;
use crate::sandbox::ConfinedCommand;
use crate::sandbox::refusals::{self, Phase};

/// Fetches any package, which may take longer than an answer may. Returns the sandbox that will hold the refusals.
pub(super) async fn prepare(launch: &mut Launch, report: &mut Report) -> Option<Sandbox> {
    let is_native = !launch.is_wasm();
    let sandbox = launch.sandbox.as_mut().filter(|_| is_native)?;
    match check_supervision() {
        Ok(()) => sandbox.is_traced = true,
        Err(error) => report.pass("warning", format!("what the server is refused cannot be seen: {error}")),
    }
    let fetched = match ConfinedCommand::new(launch.clone()) {
        Ok(command) => command.prepare().await.map(|_| command.has_package()),
        Err(error) => Err(error),
    };
    match fetched {
        Ok(true) => report.pass("package", "it is in the cache"),
        Ok(false) => {}
        Err(error) => report.fail("package", format!("{error:#}"), "check the package's name, and your registry"),
    }
    launch.sandbox.clone()
}

/// A server that works in spite of a refusal passes.
pub(super) fn check(sandbox: &Sandbox, report: &mut Report) {
    let refused = sandbox.refusals.to_vec();
    let flags = Vec::from_iter(refused.iter().filter_map(|refusal| refusals::flag(Phase::Serving, refusal)));
    if refused.iter().any(|refusal| matches!(refusal, Refusal::Limit(_))) {
        report.advise("raise the limit that it hit");
    } else if !flags.is_empty() {
        report.advise(&format!("add those of these that you trust it with, and check again: {}", flags.join(" ")));
    }
    refused.iter().for_each(|refusal| report.pass("refused", refusals::explain(sandbox, Phase::Serving, refusal)));
    if refused.is_empty() && sandbox.is_traced {
        report.pass("sandbox", "nothing was refused");
    }
}
