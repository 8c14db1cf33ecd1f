//! How often `serve` wakes while it holds many servers and sessions, and none of them has anything to say.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Map, json};
use tokio::time::{Instant, sleep_until};

use crate::cpu::{ContextSwitches, CpuClocks};
use crate::era::Era;
use crate::load::{Address, Call, Client, GetStream, HttpClient, Until};
use crate::report::{Goal, Scorecard, Unit, print_heading};
use crate::rig::{Peers, Rig};
use crate::sampling::Effort;

/// The default of `--keep-alive`.
const KEEP_ALIVE_MS: usize = 15_000;

pub async fn run(effort: Effort) -> Result<()> {
    let (servers, sessions) = (effort.scale(50), effort.scale(1_000));
    let keep_alive = Duration::from_millis(effort.scale(KEEP_ALIVE_MS) as u64);
    let rig = Rig::start_at(&command(servers, keep_alive), Peers::default(), address(0)).await?;

    // Clients that came all at once would have their keep-alives due together, and one wake-up would serve many.
    let (began, mut streams) = (Instant::now(), Vec::new());
    for session in 0..sessions {
        sleep_until(began + keep_alive.mul_f64(session as f64 / sessions as f64)).await;
        streams.push(open_session(rig.port, address(session % servers)).await?);
    }
    tokio::time::sleep(keep_alive / 15).await;
    let processes = rig.processes()?;
    ensure!(processes.echo_servers.len() == servers, "{} servers are running", processes.echo_servers.len());
    streams.iter_mut().try_for_each(|stream| stream.take_keep_alives().map(drop))?;

    let window = 2 * keep_alive;
    let (switches, cpu) = (ContextSwitches::so_far(&processes.bridge)?, CpuClocks::read(&processes)?);
    tokio::time::sleep(window).await;
    let switches = ContextSwitches::so_far(&processes.bridge)?.since(&switches);
    let cpu = CpuClocks::read(&processes)?.since(&cpu, window.as_secs_f64());
    for stream in &mut streams {
        ensure!(stream.take_keep_alives()? > 0, "a stream got no keep-alive in {window:?}");
    }

    let mut card = Scorecard::new();
    card.add("Wake-ups a second", Unit::Count, switches as f64 / window.as_secs_f64(), Goal::AtMost(1.0));
    card.add("CPU time a second", Unit::Seconds, cpu.bridge, Goal::None);
    card.add("Memory", Unit::Bytes, rig.resident_bytes()?, Goal::None);
    print_heading(&format!("Idle, with {servers} servers and {sessions} sessions"));
    card.print();
    Ok(())
}

fn command(servers: usize, keep_alive: Duration) -> String {
    let server = |index| (format!("s{index}"), json!({ "command": "{echo-program}", "args": ["echo"] }));
    format!(
        "{{bridge}} serve --log-level none --port {{port}} --keep-alive {} --servers {{file}}.json << {}",
        keep_alive.as_secs_f64(),
        json!({ "mcpServers": Map::from_iter((0..servers).map(server)) })
    )
}

fn address(server: usize) -> Address {
    Address { path: format!("/servers/s{server}/mcp").leak(), ..Address::USUAL }
}

/// The session makes one call, so that any timer that a call leaves behind is counted.
async fn open_session(port: u16, address: Address) -> Result<GetStream> {
    let mut client = HttpClient::new(port, address, Era::Legacy, None);
    client.greet(1).await?;
    let stream = client.open_get_stream()?;
    Client::Http(client).run(&Call::small(), 1, Until::Calls(1)).await?;
    Ok(stream)
}
