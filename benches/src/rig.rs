//! One contender, running between a client and an echo server of its own.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::contenders::BARE_HTTP;
use crate::cpu::{CpuClocks, CpuTime};
use crate::era::Era;
use crate::load::{Address, Call, Client, HttpClient, Run, StdioClient, Until};
use crate::memory;
use crate::process::{Process, crate_folder, free_port, scratch};
use crate::procfs::ProcessTree;
use crate::sampling::Effort;

/// The load under which calls a second are counted, unless a suite says otherwise.
pub const IN_FLIGHT: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Peers {
    pub client: Era,
    pub server: Era,
    /// Both peers write their messages in pieces of this many bytes.
    pub piece: Option<usize>,
}

impl Peers {
    pub fn of(era: Era) -> Self {
        Self { client: era, server: era, piece: None }
    }
}

/// The fields end in this order: the client leaves first, and the server last.
pub struct Rig {
    client: Client,
    bridge: Process,
    upstream: Option<Process>,
    command: String,
    pub port: u16,
    /// From the spawn to the first tool call's answer.
    pub start: Duration,
}

impl Rig {
    /// Runs a command line in the notation of `contenders`, and sees one call through it.
    pub async fn start(command: &str, peers: Peers) -> Result<Self> {
        Self::start_at(command, peers, Address::USUAL).await
    }

    pub async fn start_at(command: &str, peers: Peers, address: Address) -> Result<Self> {
        Self::try_start(command, peers, address).await.with_context(|| format!("starting `{command}`"))
    }

    pub async fn run(&mut self, call: &Call, in_flight: usize, until: Until) -> Result<Run> {
        let run = self.client.run(call, in_flight, until).await;
        run.with_context(|| format!("calling through `{}`", self.command))
    }

    /// Also gives the CPU time for each of the run's calls.
    pub async fn run_with_cpu_time(&mut self, call: &Call, in_flight: usize, time: Duration) -> Result<(Run, CpuTime)> {
        let processes = self.processes()?;
        let before = CpuClocks::read(&processes)?;
        let run = self.run(call, in_flight, Until::Elapsed(time)).await?;
        let per_call = CpuClocks::read(&processes)?.since(&before, run.calls());
        Ok((run, per_call))
    }

    pub async fn median_seconds(&mut self, call: &Call, time: Duration) -> Result<f64> {
        Ok(self.run(call, 1, Until::Elapsed(time)).await?.median_seconds())
    }

    pub async fn calls_a_second(&mut self, in_flight: usize, time: Duration) -> Result<f64> {
        Ok(self.run(&Call::small(), in_flight, Until::Elapsed(time)).await?.calls_a_second())
    }

    /// Opens sessions until the client has had `total`.
    pub async fn open_sessions(&mut self, total: usize) -> Result<()> {
        let Client::Http(client) = &mut self.client else {
            bail!("a stdio client has no sessions");
        };
        client.greet(total.saturating_sub(client.sessions())).await?;
        ensure!(client.sessions() == total, "the bridge gave out no session ids");
        Ok(())
    }

    /// Another client opens a session, makes one call, and leaves the session open.
    pub async fn visit(&self, address: Address) -> Result<()> {
        let mut client = Client::Http(HttpClient::new(self.port, address, Era::Legacy, None));
        client.greet().await?;
        client.run(&Call::small(), 1, Until::Calls(1)).await.map(drop)
    }

    pub fn pid(&self) -> u32 {
        self.bridge.id()
    }

    pub fn processes(&self) -> Result<ProcessTree> {
        let mut tree = ProcessTree::of(self.pid())?;
        tree.echo_servers.extend(self.upstream.as_ref().map(Process::id));
        Ok(tree)
    }

    pub fn resident_bytes(&self) -> Result<f64> {
        memory::resident_bytes(self.pid())
    }

    pub fn peak_bytes(&self) -> Result<f64> {
        memory::peak_bytes(self.pid())
    }

    async fn try_start(command: &str, peers: Peers, address: Address) -> Result<Self> {
        let mut url = String::new();
        let mut upstream = None;
        if command.contains("{url}") {
            let port = free_port()?;
            let server = upstream.insert(Process::spawn(&expand(BARE_HTTP, peers, port, "")?)?);
            server.wait_until_listening(port)?;
            url = format!("http://127.0.0.1:{port}/mcp");
        }
        let port = free_port()?;
        let mut bridge = Process::spawn(&expand(command, peers, port, &url)?)?;
        let mut client = if command.contains("{port}") {
            bridge.wait_until_listening(port)?;
            Client::Http(HttpClient::new(port, address, peers.client, peers.piece))
        } else {
            Client::Stdio(StdioClient::new(bridge.take_pipes()?, peers.client, peers.piece)?)
        };
        client.greet().await?;
        client.run(&Call::small(), 1, Until::Calls(1)).await?;
        let start = bridge.spawned.elapsed();
        Ok(Self { client, bridge, upstream, command: command.to_owned(), port, start })
    }
}

fn expand(command: &str, peers: Peers, port: u16, url: &str) -> Result<Vec<String>> {
    let echo = echo_command(peers)?;
    let values = [
        ("{bridge}", bridge_binary()),
        ("{benches}", crate_folder()),
        ("{scratch}", scratch()),
        ("{wasm}", wasm_folder()),
        ("{rivals}", built("MCP_BRIDGE_RIVALS", "rivals")),
        ("{port}", port.to_string()),
        ("{url}", url.to_owned()),
        ("{era}", peers.server.name().to_owned()),
        ("{echo-program}", echo[0].clone()),
    ];
    let fill = |text: &str| values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value));
    let (command, file) = command.split_once("<<").unwrap_or((command, ""));
    let mut words = Vec::new();
    for word in command.split_whitespace() {
        match word {
            "{echo}" => words.extend_from_slice(&echo),
            "{echo-script}" => words.push(format!("exec '{}'", echo.join("' '"))),
            _ if word.starts_with("{file}") => {
                let path = word.replace("{file}", &(scratch() + "/config"));
                std::fs::create_dir_all(scratch())?;
                std::fs::write(&path, fill(file))?;
                words.push(path);
            }
            _ => words.push(fill(word)),
        }
    }
    Ok(words)
}

fn echo_command(peers: Peers) -> Result<Vec<String>> {
    let program = env::current_exe()?.display().to_string();
    let mut words = vec![program, "echo".to_owned(), format!("--era={}", peers.server.name())];
    words.extend(peers.piece.map(|piece| format!("--piece={piece}")));
    Ok(words)
}

pub fn bridge_binary() -> String {
    built("MCP_BRIDGE_BIN", "release/mcp-bridge-host")
}

pub fn wasm_folder() -> String {
    built("MCP_BRIDGE_WASM", "wasm")
}

fn built(variable: &str, in_target: &str) -> String {
    env::var(variable).unwrap_or_else(|_| {
        let target = env::var("CARGO_TARGET_DIR").unwrap_or_else(|_| "target".to_owned());
        format!("{target}/{in_target}")
    })
}

/// Each command's median time from its spawn to its first answer.
pub async fn start_seconds(commands: &[&str], effort: Effort) -> Result<Vec<f64>> {
    let start = async |command: &mut &str| Ok(Rig::start(command, Peers::default()).await?.start.as_secs_f64());
    effort.interleave(&mut commands.to_vec(), start).await
}

/// Each rig's median calls a second.
pub async fn rates(rigs: &mut [Rig], effort: Effort) -> Result<Vec<f64>> {
    effort.interleave(rigs, async |rig: &mut Rig| rig.calls_a_second(IN_FLIGHT, effort.slice).await).await
}
