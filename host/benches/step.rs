//! The time that `step` takes under wasmtime for a small call and its answer, with no I/O around it.
//!
//! It counts both steps and their crossings into wasm and back, and leaves out the peers' own work.
//! `MCP_BRIDGE_CORE` names a component to measure in the place of the embedded one.

#![allow(clippy::print_stdout, reason = "the table is this program's output")]

#[path = "../src/wasm/settings.rs"]
mod settings;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bindings::exports::mcp_bridge::core::machine::{Action, Chunk, Event, Headers, Request, Response};
use mcp_bridge_common::config::{Back, Config, Front, Http, ServerEra};
use serde_json::{Value, json};
use wasmtime::component::{Component, Linker, ResourceAny};
use wasmtime::{Engine, ProfilingStrategy, Store};

mod bindings {
    wasmtime::component::bindgen!({ path: "../wit", world: "core" });
}

const GOAL: Duration = Duration::from_micros(5);
const ROUNDS: usize = 21;
const CALLS_A_ROUND: u32 = 2000;
const LEGACY: &str = "2025-11-25";
const MODERN: &str = "2026-07-28";
const STDIO: u64 = 0;

/// A core between a client and a server of one era.
struct Rig {
    store: Store<()>,
    core: bindings::Core,
    bridge: ResourceAny,
    is_serve: bool,
    is_modern: bool,
    session: Option<String>,
    serial: u64,
    now: u64,
    spent: Duration,
}

fn main() -> Result<()> {
    let mut config = settings::config(cfg!(windows));
    if std::env::var_os("MCP_BRIDGE_PERF_MAP").is_some() {
        config.profiler(ProfilingStrategy::PerfMap);
    }
    let engine = Engine::new(&config)?;
    let wasm = match std::env::var_os("MCP_BRIDGE_CORE") {
        Some(path) => std::fs::read(path)?,
        None => include_bytes!(concat!(env!("OUT_DIR"), "/bridge.wasm")).to_vec(),
    };
    let component = Component::new(&engine, wasm)?;
    println!("### The core alone\n\n| Verb | Era | A call and its answer | Goal |\n| --- | --- | ---: | ---: |");
    for (is_serve, is_modern) in [(true, false), (true, true), (false, false), (false, true)] {
        let mut rig = Rig::new(&component, is_serve, is_modern)?;
        let mut rounds = (0..ROUNDS).map(|_| rig.round()).collect::<Result<Vec<_>>>()?;
        rounds.sort();
        let median = rounds[ROUNDS / 2];
        let (verb, era) = (if is_serve { "serve" } else { "connect" }, if is_modern { "modern" } else { "legacy" });
        let mark = if median > GOAL { "**" } else { "" };
        println!("| `{verb}` | {era} | {mark}{median:.1?}{mark} | {GOAL:?} at most |");
    }
    Ok(())
}

impl Rig {
    fn new(component: &Component, is_serve: bool, is_modern: bool) -> Result<Self> {
        let mut config = Config::default();
        if is_serve {
            (config.front, config.back) = (Front::Http(Http::default()), Back::Process);
        }
        config.server.era = if is_modern { ServerEra::Modern } else { ServerEra::Legacy };
        let (mut store, mut linker) = (Store::new(component.engine(), ()), Linker::new(component.engine()));
        store.set_epoch_deadline(1);
        linker.define_unknown_imports_as_traps(component)?;
        let core = bindings::Core::instantiate(&mut store, component, &linker)?;
        let created = core.mcp_bridge_core_machine().bridge().call_create(&mut store, &config.to_json(), &[0; 32])?;
        let (bridge, spent) = (created.map_err(anyhow::Error::msg)?, Duration::ZERO);
        let mut rig = Self { store, core, bridge, is_serve, is_modern, session: None, serial: 0, now: 1 << 50, spent };
        rig.run(Vec::new())?;
        if !is_modern {
            let params =
                json!({ "protocolVersion": LEGACY, "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
            rig.send(&json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params }).to_string())?;
            rig.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        }
        Ok(rig)
    }

    /// The mean time of a call.
    fn round(&mut self) -> Result<Duration> {
        self.spent = Duration::ZERO;
        for _ in 0..CALLS_A_ROUND {
            let (id, mcp) = (self.serial + 1, "io.modelcontextprotocol");
            let meta = format!(
                r#","_meta":{{"{mcp}/protocolVersion":"{MODERN}","{mcp}/clientCapabilities":{{}},"{mcp}/clientInfo":{{"name":"a","version":"1"}}}}"#
            );
            let (meta, text) = (if self.is_modern { &meta } else { "" }, format!("{id}:abcdefghijklmnop"));
            let params = format!(r#"{{"name":"echo","arguments":{{"text":"{text}"}}{meta}}}"#);
            let answer =
                self.send(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#))?;
            let answer: Value = serde_json::from_slice(&answer)?;
            ensure!(answer["id"] == id && answer["result"]["content"][0]["text"] == text, "a wrong answer: {answer}");
        }
        Ok(self.spent / CALLS_A_ROUND)
    }

    /// Returns what the client gets.
    fn send(&mut self, message: &str) -> Result<Vec<u8>> {
        self.serial += 1;
        if !self.is_serve {
            return self.run(vec![data(STDIO, format!("{message}\n"))]);
        }
        let mut fields = headers([
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
            ("mcp-protocol-version", if self.is_modern { MODERN } else { LEGACY }),
        ]);
        fields.extend(self.session.iter().flat_map(|session| headers([("mcp-session-id", session)])));
        if self.is_modern {
            fields.extend(headers([("mcp-method", "tools/call"), ("mcp-name", "echo")]));
        }
        let channel = self.serial * 2;
        let request = Request { channel, method: "POST".into(), target: "/mcp".into(), headers: fields, caller: 0 };
        self.run(vec![Event::Request(request), data(channel, message.into()), Event::End(channel)])
    }

    /// Steps the core, and plays the server, until nothing more happens.
    fn run(&mut self, mut events: Vec<Event>) -> Result<Vec<u8>> {
        let mut to_client = Vec::new();
        loop {
            self.now += 50;
            let (bridge, began) = (self.core.mcp_bridge_core_machine().bridge(), Instant::now());
            let outcome = bridge.call_step(&mut self.store, self.bridge, self.now, &events)?;
            self.spent += began.elapsed();
            events.clear();
            for action in outcome.actions {
                match action {
                    Action::Write(Chunk { channel: STDIO, bytes }) => to_client.extend(bytes),
                    Action::Write(Chunk { channel, bytes }) => {
                        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
                            events.extend(self.answer(line)?.map(|answer| data(channel, answer + "\n")));
                        }
                    }
                    Action::Fetch(fetch) => {
                        let body = fetch.body.filter(|body| !body.is_empty());
                        let (channel, answer) = (fetch.channel, body.map(|body| self.answer(&body)).transpose()?);
                        let status = answer.as_ref().map_or(405, |answer| if answer.is_some() { 200 } else { 202 });
                        let headers = headers([("content-type", "application/json")]);
                        events.push(Event::Response(Response { channel, status, headers }));
                        events.extend(answer.flatten().map(|answer| data(channel, answer)));
                        events.push(Event::End(channel));
                    }
                    Action::Reply(reply) => {
                        let session = reply.headers.into_iter().find(|(name, _)| name == "mcp-session-id");
                        self.session = session.map(|(_, id)| id).or(self.session.take());
                        to_client = reply.body.context("the reply became a stream")?;
                    }
                    Action::Log(line) => bail!("the core logged: {}", line.text),
                    _ => {}
                }
            }
            if events.is_empty() {
                return Ok(to_client);
            }
        }
    }

    /// None for a notification.
    fn answer(&self, message: &[u8]) -> Result<Option<String>> {
        let request: Value = serde_json::from_slice(message)?;
        let result = match request["method"].as_str() {
            _ if request["id"].is_null() => return Ok(None),
            Some("initialize") => format!(r#""protocolVersion":"{LEGACY}","capabilities":{{"tools":{{}}}}"#),
            Some("server/discover") => format!(r#""supportedVersions":["{MODERN}"],"capabilities":{{"tools":{{}}}}"#),
            Some("tools/list") => r#""tools":[{"name":"echo","inputSchema":{"type":"object"}}]"#.into(),
            _ => format!(r#""content":[{{"type":"text","text":{}}}]"#, request["params"]["arguments"]["text"]),
        };
        let kind = if self.is_modern { r#""resultType":"complete","# } else { "" };
        Ok(Some(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{{kind}{result}}}}}"#, request["id"])))
    }
}

fn data(channel: u64, text: String) -> Event {
    Event::Data(Chunk { channel, bytes: text.into_bytes() })
}

fn headers<const N: usize>(fields: [(&str, &str); N]) -> Headers {
    fields.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}
