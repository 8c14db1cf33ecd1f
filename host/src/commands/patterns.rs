//! Warns of a pattern of `--access` that matches nothing: a misspelt denial denies nothing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use mcp_bridge_common::glob::Glob;
use mcp_bridge_common::rights::name_glob;
use tracing::warn;

use crate::access::{Callers, unmatched_servers};
use crate::config::access::Roles;
use crate::engine::registry::Registry;
use crate::telemetry::activity::Activity;

/// A server's prompts come a moment after its tools, and clients may list all the time.
const SETTLING: Duration = Duration::from_secs(1);

pub(super) async fn check_when_changed(callers: Arc<Callers>, registry: Registry, activity: &Activity) {
    let (mut of_roles, mut of_servers, mut of_lists) =
        (callers.changed.subscribe(), registry.subscribe(), activity.lists.subscribe());
    let mut given = HashSet::new();
    loop {
        tokio::time::sleep(SETTLING).await;
        let servers = Vec::from_iter(of_servers.borrow_and_update().iter().filter_map(|server| server.name.clone()));
        if let Some(roles) = callers.roles().filter(|_| !servers.is_empty()) {
            let warnings = [unmatched_servers(&roles, &servers), unmatched_names(&roles, &servers, activity)].concat();
            warnings.iter().filter(|warning| !given.contains(*warning)).for_each(|warning| warn!("{warning}"));
            given = HashSet::from_iter(warnings);
        }
        tokio::select! {
            _ = of_roles.changed() => {}
            _ = of_servers.changed() => {}
            _ = of_lists.changed() => {}
        }
    }
}

/// Of those whose servers have all given their lists. Resources cannot all be known.
fn unmatched_names(roles: &Roles, servers: &[String], activity: &Activity) -> Vec<String> {
    let state = activity.state();
    let lists = Vec::from_iter(
        servers
            .iter()
            .map(|it| state.servers.get(it).filter(|facts| facts.tools.is_some()).map(|facts| facts.names.clone())),
    );
    drop(state);
    let unmatched = roles.patterns().filter(|pattern| !pattern.text.contains(':')).filter(|pattern| {
        let new = if pattern.is_denial { Glob::denying } else { Glob::allowing };
        let globs = Vec::from_iter(
            servers
                .iter()
                .zip(&lists)
                .filter_map(|(server, names)| Some((name_glob(&pattern.text, server, new)?, names))),
        );
        !globs.is_empty()
            && globs.iter().all(|(glob, names)| {
                !glob.matches_all() && names.as_ref().is_some_and(|all| !all.iter().any(|name| glob.matches(name)))
            })
    });
    unmatched.map(|it| format!("the pattern {} on line {} matches no tool or prompt", it.text, it.line)).collect()
}
