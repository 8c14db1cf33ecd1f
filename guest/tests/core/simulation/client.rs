//! A client of any kind. It checks that all it hears is its own, and that it hears nothing twice.

use std::collections::{BTreeMap, BTreeSet};

use mcp_bridge_guest::machine::FailureKind;
use serde_json::{Value, json};

use super::connections::{Connections, Transport};
use super::env::Env;
use crate::support::messages::{self, LEGACY, request, result};

const TOOLS: &[&str] = &["ask", "quiet"];
/// The last four must reach no server.
const INTERCEPTED_TOOLS: &[&str] = &["ask", "quiet", "ask", "quiet", "ask", "mocked", "denied", "changed", "refused"];
/// More than the core reads ahead from a pipe.
const FLOOD_BYTES: usize = 1100 << 10;

pub(super) struct Client {
    /// What its tags start with. It is also the resource that it alone subscribes to.
    pub(super) name: String,
    is_modern: bool,
    pub(super) connections: Connections,
    is_ready: bool,
    last_id: u64,
    /// The requests that have had no answer.
    open: BTreeMap<u64, Value>,
    /// Those that were cancelled or cut off, and so need none.
    excused: BTreeSet<u64>,
    /// Answers to server requests, and retries with input, that are still to send.
    replies: Vec<Value>,
    heard: BTreeSet<u64>,
    pub(super) is_subscribed: bool,
    pub(super) stats: Stats,
}

#[derive(Default)]
pub(super) struct Stats {
    pub(super) results: usize,
    pub(super) server_requests: usize,
    pub(super) updates: usize,
    pub(super) mocked: usize,
    /// The tags of calls that were said not to have run.
    pub(super) unrun: Vec<String>,
    /// The tags of calls that it cancelled or left.
    pub(super) given_up: BTreeSet<String>,
}

impl Client {
    pub(super) fn new(env: &mut Env, name: String, transport: Transport, is_modern: bool) -> Self {
        // Fewer than there are clients, so that some share their credentials.
        let caller = env.random.below(3) as u64;
        env.history.callers.insert(name.clone(), caller);
        let mut client = Self {
            name,
            is_modern,
            connections: Connections::open(&mut env.host, transport, caller),
            is_ready: is_modern,
            last_id: 0,
            open: BTreeMap::new(),
            excused: BTreeSet::new(),
            replies: Vec::new(),
            heard: BTreeSet::new(),
            is_subscribed: false,
            stats: Stats::default(),
        };
        client.handshake(env);
        client
    }

    pub(super) fn act(&mut self, env: &mut Env) {
        if !self.is_ready {
            self.listen(env);
            return self.handshake(env);
        }
        match env.random.below(20) {
            0..5 if self.open.len() < self.excused.len() + 4 => {
                let tools = if env.history.is_intercepted { INTERCEPTED_TOOLS } else { TOOLS };
                let call = self.next_call(env.random.pick(tools));
                self.send(env, call);
            }
            5 => self.send(env, request(0, "tools/list", json!({}))),
            6 if self.is_modern => {
                let filter = json!({"notifications": {"resourceSubscriptions": [self.name]}});
                self.send(env, request(0, "subscriptions/listen", filter));
            }
            6 => self.send(env, request(0, "resources/subscribe", json!({"uri": self.name}))),
            7 if !self.is_modern => self.send(env, request(0, "logging/setLevel", json!({"level": "info"}))),
            8 => env.random.any(self.due()).into_iter().for_each(|id| self.cancel(env, id)),
            9 => self.connections.disconnect(&mut env.host, &mut env.random).into_iter().for_each(|id| self.excuse(id)),
            10 => self.connections.congest(&mut env.host, &mut env.random),
            11 | 12 => self.connections.reconnect(&mut env.host),
            13..16 => self.reply(env),
            _ => self.listen(env),
        }
    }

    /// Makes a call so large that the core stops reading, unless it can pass the call on.
    pub(super) fn flood(&mut self, env: &mut Env) {
        if self.is_ready {
            let mut call = self.next_call("quiet");
            call["params"]["_meta"]["padding"] = "x".repeat(FLOOD_BYTES).into();
            self.send(env, call);
        }
    }

    /// Does all that a patient client would.
    pub(super) fn catch_up(&mut self, env: &mut Env) {
        self.connections.reconnect(&mut env.host);
        self.listen(env);
        self.reply(env);
    }

    /// The requests that must still be answered. A listen needs no answer.
    pub(super) fn awaited(&self) -> Vec<&Value> {
        self.due().map(|id| &self.open[&id]).filter(|request| request["method"] != "subscriptions/listen").collect()
    }

    /// Goes, with a DELETE or without a word.
    pub(super) fn leave(mut self, env: &mut Env) -> Stats {
        self.due().collect::<Vec<_>>().into_iter().for_each(|id| self.excuse(id));
        self.connections.close(&mut env.host, env.random.one_in(2));
        self.stats
    }

    fn next_call(&self, tool: &str) -> Value {
        let mut call = messages::call(0, tool);
        call["params"]["arguments"] = json!({"tag": format!("{}/{}", self.name, self.last_id)});
        call
    }

    fn due(&self) -> impl Iterator<Item = u64> {
        self.open.keys().copied().filter(|id| !self.excused.contains(id))
    }

    fn handshake(&mut self, env: &mut Env) {
        if !self.is_ready && self.open.is_empty() {
            let revision = env.random.pick(&[LEGACY, LEGACY, "2025-03-26"]);
            self.send(env, messages::initialize(revision));
        }
    }

    /// Every client counts its ids and progress tokens from 1, so that they all collide.
    fn send(&mut self, env: &mut Env, mut request: Value) {
        self.last_id += 1;
        (request["id"], request["params"]["_meta"]["progressToken"]) = (self.last_id.into(), self.last_id.into());
        let request = if self.is_modern { messages::modern(request) } else { request };
        self.connections.send(&mut env.host, &request);
        self.open.insert(self.last_id, request);
    }

    fn cancel(&mut self, env: &mut Env, id: u64) {
        self.excuse(id);
        match self.connections.channel_of(id).filter(|_| self.is_modern) {
            Some(channel) => env.host.fail(channel, FailureKind::Broken),
            None if self.is_modern && self.connections.transport != Transport::Stdio => {}
            None => self.connections.send(&mut env.host, &messages::cancellation(id)),
        }
    }

    fn excuse(&mut self, id: u64) {
        if let Some(request) = self.open.get(&id) {
            self.stats.given_up.extend(tag_of(request));
            self.excused.insert(id);
        }
    }

    fn reply(&mut self, env: &mut Env) {
        for reply in std::mem::take(&mut self.replies) {
            if self.is_modern { self.send(env, reply) } else { self.connections.send(&mut env.host, &reply) }
        }
    }

    fn listen(&mut self, env: &mut Env) {
        for message in self.connections.receive(&mut env.host) {
            let params = &message["params"];
            match message["method"].as_str() {
                None => self.take_answer(env, &message),
                Some("elicitation/create") => {
                    assert!(!self.is_modern, "a modern client was sent {message}");
                    let response = self.elicit(params);
                    self.replies.push(result(&message["id"], response));
                }
                Some("notifications/resources/updated") => {
                    assert_eq!(params["uri"], self.name, "an update crossed");
                    self.stats.updates += 1;
                }
                Some("notifications/subscriptions/acknowledged") => {}
                Some("notifications/progress" | "notifications/message") => {
                    self.expect_own(&params["tag"]);
                    assert!(self.heard.insert(params["serial"].as_u64().unwrap()), "{message} came twice");
                    if let Some(call) = params["progressToken"].as_u64().and_then(|token| self.open.get(&token)) {
                        assert_eq!(params["tag"], call["params"]["arguments"]["tag"], "progress of another call");
                    }
                }
                Some(_) => {}
            }
        }
    }

    fn take_answer(&mut self, env: &mut Env, answer: &Value) {
        let id = answer["id"].as_u64().unwrap_or_else(|| panic!("{} got {answer}", self.name));
        let mut request = self.open.remove(&id).unwrap_or_else(|| panic!("{} got again: {answer}", self.name));
        self.excused.remove(&id);
        let outcome = &answer["result"];
        if outcome.is_null() {
            self.is_subscribed &= request["method"] != "resources/subscribe";
            // With input, a call may have had a first round already.
            let is_unrun = answer["error"]["code"] == -31000 && request["params"]["name"] == "quiet";
            self.stats.unrun.extend(tag_of(&request).filter(|_| is_unrun));
        } else if outcome["resultType"] == "input_required" {
            assert!(self.is_modern, "a legacy client was sent {answer}");
            let inputs = outcome["inputRequests"].as_object().unwrap().iter();
            request["params"]["inputResponses"] =
                inputs.map(|(key, input)| (key.clone(), self.elicit(&input["params"]))).collect();
            request["params"]["requestState"] = outcome["requestState"].clone();
            self.stats.given_up.extend(tag_of(&request));
            self.replies.push(request);
        } else if request["method"] == "initialize" {
            self.is_ready = true;
            self.connections.send(&mut env.host, &messages::initialized());
        } else if request["method"] == "resources/subscribe" {
            self.is_subscribed = true;
        } else if request["method"] == "tools/list" {
            let shown: &[_] = if env.history.is_intercepted { &["quiet"] } else { &["denied", "quiet", "changed"] };
            assert_eq!(messages::tool_names(answer), shown);
        } else if let Some(tag) = tag_of(&request) {
            assert_eq!(outcome["isMarked"] == true, env.history.is_intercepted, "{answer} got past the plugin");
            assert_eq!(outcome["isMocked"] == true, request["params"]["name"] == "mocked", "{answer}");
            self.stats.mocked += usize::from(outcome["isMocked"] == true);
            assert_eq!(outcome["tag"], tag, "the result of another call");
            self.stats.results += 1;
        }
    }

    /// The response to a server request.
    fn elicit(&mut self, request: &Value) -> Value {
        self.expect_own(&request["message"]);
        self.stats.server_requests += 1;
        json!({"action": "accept", "content": request["message"]})
    }

    fn expect_own(&self, tag: &Value) {
        let owner = tag.as_str().and_then(|tag| tag.split_once('/')).map(|(owner, _)| owner);
        assert_eq!(owner, Some(&*self.name), "{tag} crossed to another client");
    }
}

fn tag_of(request: &Value) -> Option<String> {
    request["params"]["arguments"]["tag"].as_str().map(Into::into)
}
