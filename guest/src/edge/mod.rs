//! The pipeline on an edge runtime, where a core lives for one request and is one replica among many.
//! With no host there, the gate and the credentials are ours: this layer adds them around a router that knows
//! of neither.

mod environment;
mod handover;
mod memo;
mod merged;
mod replica;
mod seal;
mod server_list;
mod target;
#[cfg(target_family = "wasm")]
mod wasi;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use environment::{Environment, GateSettings, NamedConfig};
use mcp_bridge_common::config::{Access, Config};
use mcp_bridge_gate::{self as gate, Answer, Gate, Verdict};
use memo::Memo;
use merged::Merged;
use seal::Sealer;
use target::Target;

use crate::bridge::Bridge;
use crate::ids::TimerId;
use crate::io::{Channel, Headers, Io, Pipeline, Timer};
use crate::machine::{Action, Event, Failure, FailureKind, Fetch, Level, LogLine, Reply, Request};
use crate::router::Router;
use crate::wire::{Fault, Message, code, header};

const CLIENT: Channel = 2;
/// A client that neither sends its body nor reads its reply for this long is dropped.
const STALL: Duration = Duration::from_secs(60);

/// A core for one HTTP request.
pub fn for_request(environment: &[(String, String)], seed: &[u8]) -> Result<Bridge, String> {
    let read = Environment::read(environment).and_then(|it| replica::upstream_settings(&it.config).map(|_| it));
    let Environment { config, gate, targets, members, sealer, memo } = match read {
        Ok(read) => read,
        Err(reason) => return Bridge::build(&Config::default(), seed, |_| Ok(Box::new(Misconfigured(reason)))),
    };
    Bridge::build(&config, seed, |io| {
        let (names_server, stall) = (gate.is_none() && !members.is_empty(), io.timer(TimerId::StalledBody));
        let (parts, memo) = (Some(Parts { config: config.clone(), members, sealer }), Rc::new(memo));
        Ok(Box::new(Edge {
            parts,
            router: None,
            gate,
            targets,
            names_server,
            memo,
            cors: Vec::new(),
            challenge: None,
            stall,
        }))
    })
}

/// What the router is built from, once its caller is known.
struct Parts {
    config: Config,
    members: Vec<NamedConfig>,
    sealer: Sealer,
}

struct Edge {
    parts: Option<Parts>,
    router: Option<Box<dyn Pipeline>>,
    /// None where our host keeps the gate.
    gate: Option<GateSettings>,
    /// By the grant of a `fetch`. Only where there is just one can it get a client's own credentials.
    targets: Vec<Target>,
    /// Whether our host must be told whose credentials to add.
    names_server: bool,
    memo: Rc<Memo>,
    cors: gate::Headers,
    /// The server's refusal of a client's own credentials, which the client must hear as such.
    challenge: Option<(u16, Headers)>,
    /// Set while the request is arriving.
    stall: Timer,
}

struct Misconfigured(String);

impl Parts {
    fn into_router(self, io: &Io, memo: Rc<Memo>) -> Box<dyn Pipeline> {
        let Self { mut config, mut members, sealer } = self;
        for (name, member) in &mut members {
            member.access = Access { server_name: Some(name.clone()), ..config.access.clone() };
        }
        if let Some(merge) = config.merge.as_mut().filter(|_| config.access.roles) {
            merge
                .members
                .retain(|member| config.access.rights.as_ref().is_some_and(|it| !it.at(&member.name).is_empty()));
        }
        let upstream = replica::upstream_settings(&config).expect("they were checked when they were read");
        let router = Router::new(io, &config, replica::ReplicaFront::new(io, &config, sealer, memo), upstream);
        if members.is_empty() { Box::new(router) } else { Box::new(Merged::new(io, router, members)) }
    }
}

impl Edge {
    fn admit(&mut self, io: &Io, mut request: Request) -> Result<Request, Answer> {
        let field = |name| header(&request.headers, name);
        let Some(settings) = &self.gate else {
            let identity = request.headers.iter().rfind(|(name, _)| name == gate::CALLER_HEADER);
            request.caller = identity.and_then(|(_, number)| number.parse().ok()).unwrap_or_default();
            return Ok(request);
        };
        let path = request.target.split('?').next().unwrap_or_default();
        let is_health =
            settings.health_paths.iter().any(|health| health.trim_end_matches('/') == path.trim_end_matches('/'));
        if is_health && matches!(&*request.method, "GET" | "HEAD") {
            return Err(Answer::health(true));
        }
        let seen = gate::Request::new(&request.method, field);
        if let Some(value) = seen.authorization.filter(|_| self.targets[0].forwards_auth) {
            self.targets[0].headers.push(("authorization".to_owned(), value.to_owned()));
        }
        let named = seen.key_digests(&settings.rules).filter(|_| settings.rules.has_named_keys).find_map(|digest| {
            let hex = String::from_iter(digest.map(|byte| format!("{byte:02x}")));
            let key = settings
                .named_keys
                .iter()
                .find(|key| key.sha256 == hex && key.expires.is_none_or(|at| at > io.now.as_secs()))?;
            Some((gate::number_of_key(&digest), key.rights.clone()))
        });
        let (named, rights) = named.unzip();
        self.parts.iter_mut().for_each(|parts| parts.config.access.rights.clone_from(&rights));
        let place;
        match Gate::new(settings.rules.clone()).judge_with(&seen, named, io.now.as_secs_f64()) {
            Verdict::Admit { caller, headers } => (place, self.cors) = (caller, headers),
            Verdict::Answer(answer) => return Err(answer),
        }
        request.caller = settings.rules.identity(place);
        request
            .headers
            .retain(|(name, _)| !gate::CREDENTIAL_HEADERS.contains(&name.as_str()) && name != gate::CALLER_HEADER);
        request.headers.push((gate::CALLER_HEADER.into(), place.to_string()));
        Ok(request)
    }

    /// Runs the router, and completes its actions as a host would.
    fn relay(&mut self, io: &mut Io, work: impl FnOnce(&mut dyn Pipeline, &mut Io)) {
        let Some(router) = &mut self.router else { return };
        let mut actions = VecDeque::from(io.capture(|io| work(&mut **router, io)));
        while let Some(action) = actions.pop_front() {
            match action {
                Action::Fetch(fetch) => match self.targets[fetch.grant as usize].resolve(fetch.target.as_deref()) {
                    Ok(url) => {
                        let mut headers = self.targets[fetch.grant as usize].with_credentials(fetch.headers);
                        headers
                            .extend(self.names_server.then(|| (gate::SERVER_HEADER.into(), fetch.grant.to_string())));
                        io.act(Action::Fetch(Fetch { target: Some(url), headers, ..fetch }));
                    }
                    Err(reason) => {
                        let refusal = Failure { channel: fetch.channel, kind: FailureKind::Refused, reason };
                        actions.extend(io.capture(|io| router.handle_event(io, Event::Failed(refusal))));
                    }
                },
                Action::Reply(mut reply) => {
                    self.stall.stop();
                    if let Some((status, fields)) = self.challenge.take().filter(|_| reply.body.is_some()) {
                        reply.status = status;
                        reply.headers.extend(fields);
                    }
                    reply.headers.extend(owned(std::mem::take(&mut self.cors)));
                    reply.headers.extend(self.memo.take_update().map(|memo| (gate::MEMO_HEADER.to_owned(), memo)));
                    io.act(Action::Reply(reply));
                }
                Action::Log(line) => io.act(log_line(line.level, &redact(&self.targets, line.text))),
                _ => io.act(action),
            }
        }
    }
}

impl Pipeline for Edge {
    fn handle_event(&mut self, io: &mut Io, mut event: Event) {
        match event {
            Event::Request(request) => match self.admit(io, request) {
                Ok(request) => {
                    self.router = self.parts.take().map(|parts| parts.into_router(io, self.memo.clone()));
                    event = Event::Request(request);
                }
                Err(answer) => return conclude(io, answer),
            },
            Event::Response(ref response) if self.targets[0].forwards_auth && matches!(response.status, 401 | 403) => {
                let fields = response.headers.iter().filter(|(name, _)| name == "www-authenticate");
                self.challenge = Some((response.status, fields.cloned().collect()));
            }
            Event::Response(ref response) if matches!(response.status, 400 | 404 | 405) => self.memo.doubt(io.now),
            Event::Failed(ref mut failure) => {
                failure.reason = redact(&self.targets, std::mem::take(&mut failure.reason))
            }
            _ => {}
        }
        match event {
            _ if event.channel() != Some(CLIENT) => {}
            Event::Request(_) => self.stall.set(io.now + STALL),
            Event::Data(_) if self.stall.is_set() => self.stall.set(io.now + STALL),
            _ => self.stall.stop(),
        }
        self.relay(io, |router, io| router.handle_event(io, event));
    }

    fn handle_timer(&mut self, io: &mut Io, timer: TimerId) {
        if matches!(timer, TimerId::StalledBody) && self.stall.has_expired() {
            return conclude(io, Answer::refusal(408, "the request's body stalled", std::mem::take(&mut self.cors)));
        }
        self.relay(io, |router, io| router.handle_timer(io, timer));
    }
}

impl Pipeline for Misconfigured {
    fn start(&mut self, io: &mut Io) {
        let body = Message::refusal(None, &Fault::new(code::INTERNAL_ERROR, &self.0), None).text().to_owned();
        io.act(log_line(Level::Error, &self.0));
        conclude(
            io,
            Answer { status: 500, headers: vec![("content-type", "application/json".into())], body, cause: None },
        );
    }

    fn handle_event(&mut self, _: &mut Io, _: Event) {}

    fn handle_timer(&mut self, _: &mut Io, _: TimerId) {}
}

fn redact(targets: &[Target], text: String) -> String {
    targets.iter().fold(text, |text, target| target.redact(text))
}

/// Replies in the router's place. No action after `exit` is performed.
fn conclude(io: &mut Io, Answer { status, headers, body, cause }: Answer) {
    if let Some(cause) = cause.filter(|_| io.logs(Level::Warn)) {
        io.act(log_line(Level::Warn, &format!("refused a request with {status}: {cause}")));
    }
    io.act(Action::Reply(Reply { channel: CLIENT, status, headers: owned(headers), body: Some(body.into_bytes()) }));
    io.act(Action::Exit(0));
}

fn owned(fields: gate::Headers) -> Headers {
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn log_line(level: Level, text: &str) -> Action {
    Action::Log(LogLine { level, text: text.replace(char::is_control, " ") })
}
