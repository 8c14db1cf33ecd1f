//! A server of either era, on no transport. All that it says for a call bears that call's tag.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::Random;
use crate::support::messages::{self, MODERN, VERSION, error, notification, result};

/// What has happened at all servers, across crashes.
#[derive(Default)]
pub(super) struct History {
    /// Each call's tag, and whether this was the round that brought input.
    pub(super) runs: BTreeSet<(String, bool)>,
    pub(super) cancelled: BTreeSet<String>,
    /// The caller of each client, by the client's name.
    pub(super) callers: BTreeMap<String, u64>,
    /// Whether each server may hear from one caller only.
    is_isolated: bool,
    /// Whether the interceptors of `grants.rs` stand before the servers.
    pub(super) is_intercepted: bool,
    serial: u64,
}

impl History {
    pub(super) fn new(config: &Value) -> Self {
        let is_isolated = config["isolate"] == "session" || config["back"] != "process";
        Self { is_isolated, is_intercepted: config["pinTools"].is_number(), ..Self::default() }
    }
}

#[derive(Default)]
pub(super) struct Server {
    is_modern: bool,
    is_initialized: bool,
    /// Who made the first call.
    caller: Option<u64>,
    jobs: Vec<Job>,
    last_request_id: u64,
    /// The resources that are subscribed to, and on a modern server the listen that asked.
    subscriptions: BTreeMap<String, Vec<Value>>,
    /// Each message, after the id of the request that it belongs to.
    pub(super) said: Vec<(Value, Value)>,
}

struct Job {
    id: Value,
    tag: String,
    progress_token: Value,
    wants_logs: bool,
    must_ask: bool,
    open_request: Option<u64>,
}

impl Server {
    pub(super) fn new(is_modern: bool) -> Self {
        Self { is_modern, ..Self::default() }
    }

    pub(super) fn receive(&mut self, history: &mut History, message: &Value) {
        let (id, params) = (&message["id"], &message["params"]);
        let Some(method) = message["method"].as_str() else { return self.take_reply(message) };
        let uri = params["uri"].as_str().unwrap_or_default();
        let answer = match (method, self.is_modern) {
            ("notifications/cancelled", _) => return self.cancel(history, &params["requestId"]),
            _ if id.is_null() => return,
            ("initialize", false) => {
                self.is_initialized = true;
                messages::initialize_result(id)
            }
            ("initialize", true) => error(id, -32022),
            ("server/discover", false) => error(id, -32601),
            _ if self.is_modern != (params["_meta"][VERSION] == MODERN) => panic!("the wrong era: {message}"),
            (_, false) if !self.is_initialized => panic!("before initialize: {message}"),
            ("server/discover", true) => {
                result(id, json!({"supportedVersions": [MODERN], "capabilities": messages::capabilities()}))
            }
            ("tools/call", _) => return self.start(history, id, params),
            ("subscriptions/listen", true) => return self.listen(id, &params["notifications"]),
            ("resources/subscribe", false) => {
                self.subscriptions.insert(uri.into(), vec![Value::Null]);
                result(id, json!({}))
            }
            ("resources/unsubscribe", false) => {
                self.subscriptions.remove(uri);
                result(id, json!({}))
            }
            _ => result(id, messages::tools(&["denied", "quiet", "changed"])),
        };
        self.said.push((id.clone(), answer));
    }

    /// Takes one call a step further. Returns whether there was any that could go on.
    pub(super) fn work(&mut self, history: &mut History, random: &mut Random) -> bool {
        let runnable = (0..self.jobs.len()).filter(|index| self.jobs[*index].open_request.is_none());
        let Some(index) = random.any(runnable) else { return false };
        let job = &mut self.jobs[index];
        history.serial += 1;
        let (id, tag, serial) = (job.id.clone(), job.tag.clone(), history.serial);
        let message = match random.below(4) {
            0 => notification(
                "notifications/progress",
                json!({"progressToken": job.progress_token, "tag": tag, "serial": serial}),
            ),
            1 if job.wants_logs => {
                notification("notifications/message", json!({"level": "info", "tag": tag, "serial": serial}))
            }
            _ if job.must_ask && !self.is_modern => {
                self.last_request_id += 1;
                (job.must_ask, job.open_request) = (false, Some(self.last_request_id));
                messages::elicitation(self.last_request_id, &tag)
            }
            _ if self.jobs.remove(index).must_ask => {
                let inputs = json!({"only": {"method": "elicitation/create", "params": {"message": tag}}});
                result(&id, json!({"resultType": "input_required", "inputRequests": inputs, "requestState": tag}))
            }
            _ => result(&id, json!({"tag": tag})),
        };
        self.said.push((id, message));
        true
    }

    pub(super) fn update(&mut self, uri: &str) {
        for listen in self.subscriptions.get(uri).into_iter().flatten() {
            let mut params = json!({"uri": uri});
            if self.is_modern {
                params["_meta"] = json!({"io.modelcontextprotocol/subscriptionId": listen});
            }
            self.said.push((listen.clone(), notification("notifications/resources/updated", params)));
        }
    }

    pub(super) fn cancel(&mut self, history: &mut History, id: &Value) {
        self.subscriptions.values_mut().for_each(|listens| listens.retain(|listen| listen != id));
        for job in self.jobs.extract_if(.., |job| job.id == *id) {
            self.said.extend(job.open_request.map(|request| (job.id, messages::cancellation(request))));
            history.cancelled.insert(job.tag);
        }
    }

    pub(super) fn is_subscribed_to(&self, uri: &str) -> bool {
        self.subscriptions.get(uri).is_some_and(|listens| !listens.is_empty())
    }

    fn start(&mut self, history: &mut History, id: &Value, params: &Value) {
        let tag = params["arguments"]["tag"].as_str().unwrap().to_owned();
        assert!(params["name"] == "ask" || params["name"] == "quiet", "{params} got past the interceptors");
        assert_eq!(params["arguments"]["isMarked"] == true, history.is_intercepted, "{tag} got past the plugin");
        let caller = history.callers[tag.split_once('/').unwrap().0];
        assert!(*self.caller.get_or_insert(caller) == caller || !history.is_isolated, "{tag} reached another's server");
        let has_input = params["requestState"].is_string();
        assert!(history.runs.insert((tag.clone(), has_input)), "{tag} was run twice");
        assert!(self.jobs.iter().all(|job| job.id != *id), "two open calls have the id {id}");
        if has_input {
            assert_eq!(params["requestState"], tag);
            assert_eq!(params["inputResponses"]["only"]["content"], tag);
        }
        self.jobs.push(Job {
            id: id.clone(),
            tag,
            progress_token: params["_meta"]["progressToken"].clone(),
            wants_logs: !self.is_modern || params["_meta"]["io.modelcontextprotocol/logLevel"].is_string(),
            must_ask: params["name"] == "ask" && !has_input,
            open_request: None,
        });
    }

    fn listen(&mut self, id: &Value, filter: &Value) {
        for uri in filter["resourceSubscriptions"].as_array().into_iter().flatten() {
            self.subscriptions.entry(uri.as_str().unwrap().into()).or_default().push(id.clone());
        }
        let params = json!({"notifications": filter, "_meta": {"io.modelcontextprotocol/subscriptionId": id}});
        self.said.push((id.clone(), notification("notifications/subscriptions/acknowledged", params)));
    }

    fn take_reply(&mut self, reply: &Value) {
        let Some(job) = self.jobs.iter_mut().find(|job| job.open_request.is_some_and(|id| reply["id"] == id)) else {
            return;
        };
        job.open_request = None;
        assert!(reply["error"].is_object() || reply["result"]["content"] == job.tag, "{} was told {reply}", job.tag);
    }
}
