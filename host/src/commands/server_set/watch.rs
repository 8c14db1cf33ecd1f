//! `--watch`: applies edits to the list while the bridge runs.

use anyhow::{Result, anyhow};
use tracing::{info, warn};

use super::running::RunningSet;
use crate::config::plan::{NamedPlan, WatchedList};
use crate::config::source::POLL_INTERVAL;
use crate::telemetry::activity;
use crate::telemetry::redaction::add_secret;

pub(super) async fn follow(mut list: WatchedList, set: &mut RunningSet) {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        if !list.file.has_changed() {
            continue;
        }
        // An entry may name a file on a slow disk, or a version manager.
        let reading = tokio::task::spawn_blocking(move || {
            let mut warnings = Vec::new();
            let plans = list.file.source.expect_regular().and_then(|()| (list.read)(&mut warnings));
            (list, plans, warnings)
        });
        let Ok((read, plans, warnings)) = reading.await else { return };
        list = read;
        match apply(plans, set).await {
            Ok(changes) => {
                warnings.iter().for_each(|warning| warn!("{warning}"));
                info!("reloaded {}: {changes}", list.file.source);
                activity::event("servers_changed", serde_json::json!({ "changes": changes }));
            }
            Err(error) => warn!("{error:#}; the servers stay as they are"),
        }
    }
}

/// Returns what has changed, for people.
async fn apply(plans: Result<Vec<NamedPlan>>, set: &mut RunningSet) -> Result<String> {
    let (plans, mut changes) = (plans?, Vec::new());
    changes.extend(set.beyond(&plans).map(|name| format!("stopping {name}")));
    for new in plans.iter().filter(|plan| !set.has(plan)) {
        let name = new.name.as_deref().unwrap_or_default();
        let plan = new.plan.as_ref().map_err(|error| anyhow!("{name}: {error:#}"))?;
        plan.secrets().iter().for_each(|secret| add_secret(secret));
        changes.push(format!("starting {name}"));
    }
    set.apply(plans).await?;
    Ok(if changes.is_empty() { "no server has changed".into() } else { changes.join(", ") })
}
