//! The whole core, under any of its configurations, between peers that do anything in any order.
//!
//! The tests' host holds it to `wit/core.wit`. Whatever it sends as a message must be JSON, and it must
//! leave no client or process behind when it stops. Its memory must stay in proportion to its input.
//! The host must be able to read its reports, and no call that a role denies may reach the server.

#![no_main]

mod payloads;
#[path = "../../host/src/telemetry/activity/report.rs"]
mod report;
mod setup;
#[path = "../../guest/tests/core/support/mod.rs"]
mod support;
#[path = "../../host/src/telemetry"]
mod telemetry {
    pub mod redaction;
}

use std::collections::BTreeSet;
use std::time::Duration;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use mcp_bridge_common::config::{LINK_METHOD, LINK_SESSION_HEADER};
use mcp_bridge_guest::machine::{Event, FailureKind};
use payloads::Payload;
use serde::de::IgnoredAny;
use serde_json::Value;
use setup::Setup;
use support::{Channel, EVENT_STREAM, Host, JSON, Peer, STDIO};

/// A number picks from the channels, sessions or ids so far, the newest first.
#[derive(Arbitrary, Debug)]
enum Move {
    ClientSays {
        session: Option<u8>,
        payload: Payload,
    },
    Requests {
        kind: u8,
        session: u8,
        last_event: bool,
    },
    ServerSays {
        channel: u8,
        status: u8,
        is_stream: bool,
        payload: Payload,
    },
    /// The same line, many times in one read.
    ServerFloods {
        channel: u8,
        payload: Payload,
        times: u8,
    },
    /// Each request gets a fitting answer, for so many rounds. Chance alone seldom gets past several handshakes.
    ServersAnswer(u8),
    MergerLinks {
        is_session: bool,
    },
    MergerSays {
        link: u8,
        payload: Payload,
    },
    HostSays {
        channel: u8,
        news: u8,
    },
    BecomesCaller(bool),
    Ends(u8),
    Fails(u8, u8),
    Congested(u8, bool),
    Waits(u8),
}

struct Scene {
    host: Host,
    config: Value,
    has_catalog: bool,
    channels: Vec<Channel>,
    /// Those that a merger has opened to this core.
    links: Vec<Channel>,
    responded: BTreeSet<Channel>,
    ended: BTreeSet<Channel>,
    sessions: Vec<String>,
    /// Of the requests that the core has sent, to either side.
    ids: Vec<Value>,
    /// The requests to servers since they last answered all.
    asked: Vec<(Channel, Value)>,
    last_event: Option<String>,
}

/// What the core may hold at once, and for each byte that it has been given. An entry of two bytes, with its error, takes 1.2 kB.
const FIXED_MEMORY: i64 = 1 << 20;
const MEMORY_A_BYTE: i64 = 800;

libfuzzer_sys::fuzz_target!(|input: (Setup, Vec<Move>)| {
    let mut scene = Scene::new(&input.0);
    for next in input.1 {
        scene.look();
        scene.make(next);
        let (peak, given) = (scene.host.peak_bytes, scene.host.given_bytes as i64);
        assert!(peak <= FIXED_MEMORY + MEMORY_A_BYTE * given, "{peak} bytes for {given}");
        if scene.host.exit_code.is_some() {
            return;
        }
    }
    scene.look();
    if scene.config["edge"].is_null() {
        // A remote server may still be silent about a farewell.
        let left = scene.host.stop();
        assert!(left.iter().all(|peer| matches!(peer, Peer::Remote(_) | Peer::Grant)), "{left:?}");
    }
});

fn pick<T: Clone>(items: &[T], number: u8) -> Option<T> {
    items.iter().rev().nth(usize::from(number).checked_rem(items.len())?).cloned()
}

impl Scene {
    fn new(setup: &Setup) -> Self {
        let (config, mut host) = setup.start();
        if config["roles"] == true {
            let callers = host.channel_of(setup::CALLERS);
            (0..2).for_each(|caller| host.say(callers, setup::news(setup::CALLERS, caller)));
        }
        let channels = Vec::from_iter((config["front"] == "stdio").then_some(STDIO));
        let (links, responded, ended, sessions, ids, asked, last_event) = Default::default();
        Self {
            host,
            config,
            has_catalog: setup.has_catalog(),
            channels,
            links,
            responded,
            ended,
            sessions,
            ids,
            asked,
            last_event,
        }
    }

    /// Reads all that the core has sent.
    fn look(&mut self) {
        self.look_at_grants();
        let mut frames = Vec::new();
        while let Some(channel) = self.host.opened.pop_front() {
            self.channels.push(channel);
            if let Peer::Remote(fetch) = &self.host.wire(channel).peer
                && fetch.method == "POST"
            {
                frames.extend(fetch.body.clone().map(|body| (channel, String::from_utf8(body).unwrap())));
            }
        }
        for &channel in &self.channels {
            let session = self.host.reply_header(channel, "mcp-session-id").map(String::from);
            self.sessions.extend(session.filter(|session| !self.sessions.contains(session)));
            let is_text = self.host.reply_header(channel, "content-type").is_some_and(|kind| kind.contains("plain"));
            let read = self.host.read_frames(channel, &mut self.last_event);
            frames.extend(read.into_iter().filter(|_| !is_text).map(|frame| (channel, frame)));
        }
        for (channel, frame) in frames {
            if let Some((_, session)) = frame.strip_prefix("/message").and_then(|query| query.split_once('=')) {
                self.sessions.push(session.into());
                continue;
            }
            let has_origin = self.links.contains(&channel) && !frame.starts_with('{');
            let frame = if has_origin { frame.split_once('\t').unwrap().1 } else { &frame };
            serde_json::from_str::<IgnoredAny>(frame).unwrap_or_else(|error| panic!("{error}: {frame}"));
            let message = serde_json::from_str::<Value>(frame).unwrap_or_default();
            self.ids.extend(message.get("method").and(message.get("id")).cloned());
            // A merger leaves that to its members.
            if self.config["roles"] == true && self.config["back"] != "merge" && channel % 2 == 1 {
                assert!(
                    message["method"] != "tools/call" || message["params"]["name"] != setup::DENIED_TOOL,
                    "{frame}"
                );
            }
            if channel % 2 == 1 && message.get("method").and(message.get("id")).is_some() {
                self.asked.push((channel, message));
            }
        }
    }

    fn look_at_grants(&mut self) {
        for (channel, grant) in Vec::from_iter(self.host.granted()) {
            for line in self.host.read(channel).lines() {
                let read = match grant {
                    setup::REPORTS => serde_json::from_str::<report::Report>(line).map(drop),
                    _ => serde_json::from_str::<IgnoredAny>(line).map(drop),
                };
                read.unwrap_or_else(|error| panic!("{error}: {line}"));
            }
            if grant == setup::CATALOG && self.host.exit_code.is_none() && self.ended.insert(channel) {
                self.finish_body(channel, &setup::catalog(self.has_catalog).to_string());
            }
        }
    }

    fn make(&mut self, next: Move) {
        // An edge instance gets one request.
        let takes_requests =
            self.config["front"] == "http" && (self.config["edge"].is_null() || self.channels.is_empty());
        match next {
            Move::ClientSays { session, payload } if takes_requests => {
                let session = session.and_then(|number| pick(&self.sessions, number));
                let post = self.post(session.as_deref(), &payload.text(&self.ids));
                self.channels.push(post);
                self.ended.insert(post);
            }
            Move::ClientSays { payload, .. } if self.channels.first() == Some(&STDIO) && self.may_speak(STDIO) => {
                self.host.say(STDIO, payload.text(&self.ids))
            }
            Move::Requests { kind, session, last_event } if takes_requests => self.request(kind, session, last_event),
            Move::ServerSays { channel, status, is_stream, payload } => {
                if let Some(channel) = self.server(channel) {
                    self.server_says(channel, status, is_stream, &payload.text(&self.ids));
                }
            }
            Move::ServerFloods { channel, payload, times } => {
                if let Some(channel) = self.server(channel).filter(|&channel| !self.is_fetch(channel)) {
                    let line = payload.text(&self.ids) + "\n";
                    self.host.feed(channel, line.repeat(usize::from(times).min(1 + 50_000 / line.len())));
                }
            }
            Move::ServersAnswer(rounds) => (0..=rounds % 4).for_each(|_| self.answer_all()),
            Move::MergerLinks { is_session } if takes_requests && self.config["edge"].is_null() => {
                let headers = Vec::from_iter(is_session.then_some((LINK_SESSION_HEADER, "")));
                let link = self.host.begin_request(LINK_METHOD, "/", &headers);
                self.channels.push(link);
                self.links.push(link);
            }
            Move::MergerSays { link, payload } => {
                if let Some(link) = pick(&self.links, link).filter(|&link| self.may_speak(link)) {
                    self.host.say(link, payload.text(&self.ids));
                }
            }
            Move::HostSays { channel, news } => self.host_says(channel, news),
            Move::BecomesCaller(is_other) => self.host.caller = is_other.into(),
            Move::Ends(channel) => {
                let has_begun = |&one: &Channel| !self.is_fetch(one) || self.responded.contains(&one);
                if let Some(channel) = self.live(channel).filter(has_begun).filter(|&one| self.ended.insert(one)) {
                    self.host.end(channel);
                }
            }
            Move::Fails(channel, kind) => self.live(channel).into_iter().for_each(|channel| self.fail(channel, kind)),
            Move::Congested(channel, is_full) => {
                let event = self.live(channel).map(if is_full { Event::Congested } else { Event::Drained });
                self.host.step(Vec::from_iter(event));
            }
            Move::Waits(time) => self.host.advance(Duration::from_millis(u64::from(time).pow(2) * 10)),
            Move::ClientSays { .. } | Move::Requests { .. } | Move::MergerLinks { .. } => {}
        }
    }

    fn post(&mut self, session: Option<&str>, text: &str) -> Channel {
        let message = serde_json::from_str::<Value>(text).unwrap_or_default();
        let mut headers = support::exchanges::post_headers(session, &message);
        headers.retain(|(_, value)| !value.contains(char::is_control));
        let target = session.map_or(String::new(), |session| format!("/message?sessionId={session}"));
        self.send(
            "POST",
            if text.len().is_multiple_of(8) && session.is_some() { &target } else { "/mcp" },
            &headers,
            text,
        )
    }

    /// The core may exit as soon as it has refused the head.
    fn send(&mut self, method: &str, target: &str, headers: &[(&str, &str)], body: &str) -> Channel {
        let channel = self.host.begin_request(method, target, headers);
        self.finish_body(channel, body);
        channel
    }

    fn finish_body(&mut self, channel: Channel, body: &str) {
        if self.host.exit_code.is_none() {
            self.host.feed(channel, body);
        }
        if self.host.exit_code.is_none() {
            self.host.end(channel);
        }
    }

    fn request(&mut self, kind: u8, session: u8, resumes: bool) {
        let kinds = [("GET", "/mcp"), ("DELETE", "/mcp"), ("GET", "/sse"), ("GET", "/metrics"), ("PUT", "/mcp")];
        let (method, target) = pick(&kinds, kind).unwrap();
        let (session, last_event) = (pick(&self.sessions, session), self.last_event.clone().filter(|_| resumes));
        let fields = [("mcp-session-id", session.as_deref()), ("last-event-id", last_event.as_deref())];
        let headers = Vec::from_iter(fields.into_iter().filter_map(|(name, value)| Some((name, value?))));
        let channel = self.send(method, target, &headers, "");
        self.channels.push(channel);
        self.ended.insert(channel);
    }

    fn server_says(&mut self, channel: Channel, status: u8, is_stream: bool, text: &str) {
        if !self.is_fetch(channel) {
            return self.host.say(channel, text);
        }
        if self.host.fetch(channel).method == LINK_METHOD {
            let origin = pick(&self.ids, status).filter(|_| is_stream).map_or(String::new(), |id| format!("{id}\t"));
            return self.say_on_link(channel, origin + text);
        }
        if self.responded.insert(channel) {
            let status = pick(&[503, 429, 405, 404, 401, 400, 202, 200, 200, 200], status).unwrap();
            self.host.respond(channel, status, &[if is_stream { EVENT_STREAM } else { JSON }, ("mcp-session-id", "1")]);
            if !is_stream {
                self.ended.insert(channel);
                return self.finish_body(channel, text);
            }
        }
        let first = if text.starts_with('/') { "event: endpoint".into() } else { format!("id: {status}") };
        if self.host.exit_code.is_none() {
            self.host.feed(channel, format!("{first}\ndata: {text}\n\n"));
        }
    }

    fn answer_all(&mut self) {
        for (channel, request) in std::mem::take(&mut self.asked) {
            if self.host.exit_code.is_none() && self.may_speak(channel) {
                self.server_says(channel, 0, false, &payloads::answer(&request).to_string());
            }
        }
        self.look();
    }

    fn say_on_link(&mut self, link: Channel, line: String) {
        if self.responded.insert(link) {
            self.host.respond(link, 200, &[]);
        }
        if self.host.exit_code.is_none() {
            self.host.say(link, line);
        }
    }

    fn host_says(&mut self, channel: u8, news: u8) {
        let is_list = |&one: &Channel| self.is_fetch(one) && self.host.fetch(one).grant == setup::MEMBERS;
        let lists = self.channels.iter().copied().filter(is_list).map(|one| (one, setup::MEMBERS));
        let open = Vec::from_iter(self.host.granted().chain(lists).filter(|&(one, _)| self.may_speak(one)));
        let Some((channel, grant)) = pick(&open, channel) else { return };
        let line = setup::news(grant, news).to_string();
        match grant {
            setup::MEMBERS => self.say_on_link(channel, line),
            _ => self.host.say(channel, line),
        }
    }

    fn fail(&mut self, channel: Channel, kind: u8) {
        let kinds = [FailureKind::Unsent, FailureKind::Refused, FailureKind::Unauthorized, FailureKind::Broken];
        match self.host.wire(channel).peer {
            Peer::Process if kind > 16 => self.host.crash(channel),
            Peer::Remote(_) | Peer::Process if !self.responded.contains(&channel) => {
                self.host.fail(channel, pick(&kinds, kind).unwrap())
            }
            _ => self.host.fail(channel, FailureKind::Broken),
        }
    }

    fn server(&self, number: u8) -> Option<Channel> {
        pick(&Vec::from_iter(self.channels.iter().copied().filter(|&one| one % 2 == 1 && self.may_speak(one))), number)
    }

    fn live(&self, number: u8) -> Option<Channel> {
        pick(&Vec::from_iter(self.channels.iter().copied().filter(|&channel| self.is_live(channel))), number)
    }

    fn is_live(&self, channel: Channel) -> bool {
        let wire = self.host.wire(channel);
        !(wire.is_gone || wire.is_closed || wire.is_finished && matches!(wire.peer, Peer::Client))
    }

    fn may_speak(&self, channel: Channel) -> bool {
        self.is_live(channel) && !self.ended.contains(&channel)
    }

    fn is_fetch(&self, channel: Channel) -> bool {
        matches!(self.host.wire(channel).peer, Peer::Remote(_))
    }
}
