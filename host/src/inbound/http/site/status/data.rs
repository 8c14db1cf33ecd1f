//! What the status page shows, as JSON.

use serde_json::{Value, json};

use crate::engine::registry::{Registered, Registry};
use crate::inbound::http::site::Endpoint;
use crate::os::clock::now_ms;
use crate::telemetry::activity::{self, ServerFacts};

/// The usual rule of thumb. Each model counts in its own way.
const BYTES_PER_TOKEN: u64 = 4;

pub(super) async fn gather(registry: &Registry, endpoint: Option<&Endpoint>) -> Value {
    activity::get().inspect(|activity| activity.catch_up());
    let (instances, mut servers) = (registry.borrow().clone(), Vec::new());
    for (instance, name) in instances.iter().filter_map(|instance| Some((instance, instance.name.as_ref()?))) {
        let changes = match instance.pins.clone() {
            Some(pins) => tokio::task::spawn_blocking(move || json!(pins.changes())).await.unwrap_or_default(),
            None => json!([]),
        };
        let state = activity::get().map(|activity| activity.state());
        let mut server = describe(instance, state.as_ref().and_then(|state| state.servers.get(name)));
        server["changed_tools"] = changes;
        servers.push(server);
    }
    let mut data = json!(activity::get().map(|activity| activity.state().history.clone()).unwrap_or_default());
    (data["version"], data["now"], data["endpoint"], data["servers"]) =
        (json!(1), json!(now_ms()), json!(endpoint), json!(servers));
    data
}

fn describe(instance: &Registered, facts: Option<&ServerFacts>) -> Value {
    let (report, era) = (instance.status.report(), facts.and_then(|facts| facts.era.as_ref()));
    let tool = |(name, bytes): &(String, u64)| json!({ "name": name, "tokens": bytes.div_ceil(BYTES_PER_TOKEN) });
    json!({
        "name": instance.name,
        // A core with a client on stdio reports no state, and ends when its server does.
        "state": if instance.inbox.is_none() && era.is_some() { json!("ready") } else { json!(report.state) },
        "cause": report.cause,
        "era": era,
        "transport": instance.transport,
        "grants": instance.grants,
        "restarts": facts.map_or(0, |facts| facts.restarts),
        "can_restart": instance.inbox.as_ref().is_some_and(|inbox| !inbox.is_closed()),
        "stderr": facts.map(|facts| facts.stderr.clone()).unwrap_or_default(),
        "tools": facts.and_then(|facts| facts.tools.as_ref()).map(|tools| Vec::from_iter(tools.iter().map(tool))),
    })
}
