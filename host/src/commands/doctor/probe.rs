//! A short conversation with the server, through the core. It calls no tool.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::stderr::Stderr;
use crate::channel::{self, EventSender, OutputReceiver};
use crate::config::plan::ServerPlan;
use crate::engine::supervisor::{SharedResources, Supervisor};
use crate::wasm::machine::{Direction, Event, Role, Trace};

const MAX_PAGES: usize = 100;

/// A JSON-RPC error object, or the result.
pub(super) type RpcResult<T> = Result<T, Value>;

pub(super) struct Probe {
    /// What the server says of itself, as the core gives it to a modern client.
    pub(super) server: RpcResult<Value>,
    pub(super) start_time: Duration,
    /// Their number, and how long the first page took; none if the server offers no tools.
    pub(super) tools: Option<RpcResult<(usize, Duration)>>,
    pub(super) output: ServerOutput,
}

/// What the server itself said, before any translation.
#[derive(Clone, Default)]
pub(super) struct ServerOutput {
    /// The revision, if it took `initialize`.
    pub(super) legacy: Option<String>,
    pub(super) stray_lines: usize,
    pub(super) first_stray_line: String,
    pub(super) stderr: Stderr,
}

struct ProbeClient {
    to_core: EventSender,
    output: OutputReceiver,
    unread: Vec<u8>,
}

impl Probe {
    pub(super) async fn run(plan: &ServerPlan, shared: &SharedResources) -> Result<Self> {
        let (mut supervisor, instance) = Supervisor::set_up(plan, shared, channel::inbox(), Arc::default()).await?;
        let (driver, output) = (&mut supervisor.driver, Arc::<Mutex<ServerOutput>>::default());
        let notes = output.clone();
        driver.observers.tap =
            Some(Box::new(move |trace| notes.lock().unwrap_or_else(PoisonError::into_inner).note(trace)));
        let (mut handle, to_core) = driver.inbox.open(0);
        let mut client = ProbeClient { to_core, output: handle.output(), unread: Vec::new() };
        driver.channels.insert(0, handle);

        let talk = async {
            let began = Instant::now();
            let server = client.request("server/discover", None).await;
            let start_time = began.elapsed();
            let has_tools = server.as_ref().is_ok_and(|server| server["capabilities"].get("tools").is_some());
            let tools = if has_tools { Some(client.count_tools().await) } else { None };
            client.to_core.end();
            (server, start_time, tools)
        };
        let ((server, start_time, tools), outcome) = tokio::join!(talk, driver.drive(instance));
        driver.grants.wait_for_processes().await;
        outcome?;
        let output = output.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Ok(Self { server, start_time, tools, output })
    }
}

impl ServerOutput {
    fn note(&mut self, trace: &Trace) {
        let text = || String::from_utf8_lossy(&trace.bytes).trim().to_owned();
        match (trace.direction, trace.role) {
            (Direction::Diagnostics, _) => self.stderr.note(&text()),
            (Direction::FromServer, Role::Text) => {
                self.stray_lines += 1;
                if self.stray_lines == 1 {
                    self.first_stray_line = text();
                }
            }
            (Direction::FromServer, Role::Answer) if trace.title == "initialize" => {
                let answer: Value = serde_json::from_slice(&trace.bytes).unwrap_or_default();
                self.legacy = answer["result"]["protocolVersion"].as_str().map(Into::into);
            }
            _ => {}
        }
    }
}

impl ProbeClient {
    async fn count_tools(&mut self) -> RpcResult<(usize, Duration)> {
        let (began, mut first_page, mut count, mut cursor) = (Instant::now(), None, 0, None);
        for _ in 0..MAX_PAGES {
            let page = self.request("tools/list", cursor).await?;
            first_page.get_or_insert(began.elapsed());
            count += page["tools"].as_array().ok_or(json!({ "message": "the answer holds no list of tools" }))?.len();
            cursor = page.get("nextCursor").filter(|cursor| cursor.is_string()).cloned();
            if cursor.is_none() {
                return Ok((count, first_page.unwrap_or_default()));
            }
        }
        Err(json!({ "message": format!("the list goes on for more than {MAX_PAGES} pages") }))
    }

    /// The core answers every request, so this needs no time-out of its own.
    async fn request(&mut self, method: &str, cursor: Option<Value>) -> RpcResult<Value> {
        let mut params = json!({ "_meta": {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": { "name": "mcp-bridge doctor", "version": env!("CARGO_PKG_VERSION") },
        } });
        if let Some(cursor) = cursor {
            params["cursor"] = cursor;
        }
        let request = json!({ "jsonrpc": "2.0", "id": "doctor", "method": method, "params": params });
        self.to_core.send_bytes(Event::Data, format!("{request}\n").into()).await;
        loop {
            let line = self.line().await.ok_or(json!({ "message": "the server has gone" }))?;
            let mut message: Value =
                serde_json::from_slice(&line).map_err(|error| json!({ "message": error.to_string() }))?;
            if message["id"] == "doctor" {
                return message.get_mut("result").map(Value::take).ok_or_else(|| message["error"].take());
            }
        }
    }

    async fn line(&mut self) -> Option<Vec<u8>> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                return Some(self.unread.drain(..=searched + end).collect());
            }
            searched = self.unread.len();
            self.unread.extend(self.output.next().await?);
        }
    }
}
