//! What `--merge` costs a call, and what each further member costs the bridge.

use anyhow::{Result, ensure};
use serde_json::{Map, json};

use super::FLAT;
use crate::contenders::CRATE_MCP_PROXY;
use crate::load::{Address, Call, Until};
use crate::report::{Goal, Scorecard, Unit, print_heading};
use crate::rig::{IN_FLIGHT, Peers, Rig, rates};
use crate::sampling::Effort;

const FEW: usize = 5;
const MANY: usize = 50;
const TOOLS_OF_EACH: usize = 40;
/// The last of any list, so that a search from its start would show.
const CALLED: &str = "e";

pub async fn run(effort: Effort) -> Result<()> {
    let effort = effort.with_rounds(3 * effort.rounds);
    let merged = Address { namespace: "e__", ..Address::USUAL };
    let mut rigs = [
        Rig::start_at(&ours(FEW), Peers::default(), Address { path: "/servers/e/mcp", ..Address::USUAL }).await?,
        listed(&ours(FEW), merged.clone(), FEW).await?,
        listed(&ours(MANY), merged.clone(), MANY).await?,
        listed(&rival(FEW), CRATE_MCP_PROXY, FEW).await?,
    ];
    let rates = rates(&mut rigs, effort).await?;
    let cpu_time =
        async |rig: &mut Rig| Ok(rig.run_with_cpu_time(&Call::small(), IN_FLIGHT, effort.slice).await?.1.bridge);
    let cpu_times = effort.interleave(&mut rigs[1..3], cpu_time).await?;
    let added = (rigs[2].resident_bytes()? - rigs[1].resident_bytes()?) / (MANY - FEW) as f64;

    let mut card = Scorecard::new();
    card.add("Calls a second, at a member's own path", Unit::Count, rates[0], Goal::None);
    card.add("Merged", Unit::Ratio, rates[1] / rates[0], Goal::AtLeast(0.7));
    card.add("Merged, against the crate mcp-proxy", Unit::Ratio, rates[1] / rates[3], Goal::AtLeast(1.5));
    let many = format!("CPU time per call with {MANY} members, against {FEW}");
    card.add(&many, Unit::Ratio, cpu_times[1] / cpu_times[0], FLAT);
    card.add("Memory for each member", Unit::Bytes, added, Goal::AtMost(2e6));
    print_heading(&format!("Merged servers, with {TOOLS_OF_EACH} tools each"));
    card.print();
    Ok(())
}

/// A bridge that has given a client its list, as every real one has.
async fn listed(command: &str, address: Address, members: usize) -> Result<Rig> {
    let mut rig = Rig::start_at(command, Peers::default(), address).await?;
    rig.run(&Call::List { tools: members * TOOLS_OF_EACH }, 1, Until::Calls(1)).await?;
    ensure!(rig.processes()?.echo_servers.len() == members, "not all of {members} servers are running");
    Ok(rig)
}

fn names(members: usize) -> impl Iterator<Item = String> {
    (1..members).map(|index| format!("a{index}")).chain([CALLED.into()])
}

fn arguments() -> serde_json::Value {
    json!(["echo", format!("--tools={TOOLS_OF_EACH}")])
}

fn ours(members: usize) -> String {
    let entry = |name| (name, json!({ "command": "{echo-program}", "args": arguments() }));
    let list = json!({ "mcpServers": Map::from_iter(names(members).map(entry)) });
    format!("{{bridge}} serve --merge --log-level none --port {{port}} --servers {{file}}.json << {list}")
}

fn rival(members: usize) -> String {
    let entry = |name| {
        format!(r#"{{ name = "{name}", transport = "stdio", command = "{{echo-program}}", args = {} }}"#, arguments())
    };
    format!(
        r#"{{rivals}}/mcp-proxy/bin/mcp-proxy --config {{file}}.toml <<
        proxy = {{ name = "bench", listen = {{ host = "127.0.0.1", port = {{port}} }} }}
        backends = [{}]
        observability = {{ log_level = "off" }}"#,
        Vec::from_iter(names(members).map(entry)).join(", ")
    )
}
