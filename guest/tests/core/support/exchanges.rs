//! Whole messages and exchanges, and the openings that most tests start from.

use std::fmt::Display;
use std::time::Duration;

use mcp_bridge_guest::machine::Fetch;
use serde_json::{Value, json};

use super::messages::{self, LEGACY, MODERN, VERSION};
use super::{Channel, Host, Peer, STDIO, header};

pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");
pub(crate) const EVENT_STREAM: (&str, &str) = ("content-type", "text/event-stream");

impl Host {
    /// `serve` with `options`, and its legacy child, past the handshake.
    pub(crate) fn serve(mut options: Value) -> (Self, Channel) {
        (options["front"], options["back"], options["serverEra"]) = ("http".into(), "process".into(), "legacy".into());
        let mut host = Self::new(&options);
        let child = host.next_opened();
        host.handshake(child);
        (host, child)
    }

    /// `connect` with `options`, in a session with a legacy server that has no GET stream.
    pub(crate) fn connect(options: Value) -> Self {
        let mut host = Self::new(&options);
        host.say(STDIO, messages::initialize(LEGACY));
        let post = host.next_opened();
        host.reply(post, 200, &[JSON, ("mcp-session-id", "first")], messages::initialize_result(&json!(0)));
        host.say(STDIO, messages::initialized());
        host.refuse_own_stream();
        assert_eq!(host.only(STDIO), messages::initialize_result(&json!(0)));
        host
    }

    /// Accepts `notifications/initialized`, and refuses the GET that follows it.
    pub(crate) fn refuse_own_stream(&mut self) {
        for status in [202, 405] {
            let fetch = self.next_opened();
            self.reply(fetch, status, &[], "");
        }
    }

    pub(crate) fn handshake(&mut self, child: Channel) {
        let initialize = self.only(child);
        self.say(child, messages::initialize_result(&initialize["id"]));
        assert_eq!(self.only(child), messages::initialized());
    }

    /// Sends a message through `connect`, and returns its POST.
    pub(crate) fn forward(&mut self, message: impl Display) -> Channel {
        self.say(STDIO, message);
        self.next_opened()
    }

    pub(crate) fn open_session(&mut self) -> String {
        let post = self.post(None, &messages::initialize(LEGACY));
        self.reply_header(post, "mcp-session-id").expect("a session").to_owned()
    }

    pub(crate) fn say(&mut self, channel: Channel, line: impl Display) {
        self.feed(channel, format!("{line}\n"));
    }

    pub(crate) fn request(&mut self, method: &str, target: &str, headers: &[(&str, &str)], body: &str) -> Channel {
        let channel = self.begin_request(method, target, headers);
        self.feed(channel, body);
        self.end(channel);
        channel
    }

    pub(crate) fn post(&mut self, session: Option<&str>, message: &Value) -> Channel {
        self.request("POST", "/mcp", &post_headers(session, message), &message.to_string())
    }

    pub(crate) fn get(&mut self, session: &str, last_event: Option<&str>) -> Channel {
        let mut headers = vec![("mcp-session-id", session)];
        headers.extend(last_event.map(|id| ("last-event-id", id)));
        self.request("GET", "/mcp", &headers, "")
    }

    /// The whole reply to a fetch.
    pub(crate) fn reply(&mut self, fetch: Channel, status: u16, headers: &[(&str, &str)], body: impl Display) {
        self.respond(fetch, status, headers);
        self.feed(fetch, body.to_string());
        self.end(fetch);
    }

    /// Waits for the core to start a process or a fetch.
    pub(crate) fn next_opened(&mut self) -> Channel {
        self.wait_for(|host| !host.opened.is_empty());
        self.opened.pop_front().unwrap()
    }

    pub(crate) fn fetch(&self, channel: Channel) -> &Fetch {
        let Peer::Remote(fetch) = &self.wire(channel).peer else { panic!("channel {channel} is no fetch") };
        fetch
    }

    pub(crate) fn fetch_body(&self, channel: Channel) -> &str {
        str::from_utf8(self.fetch(channel).body.as_ref().unwrap()).unwrap()
    }

    pub(crate) fn status(&self, request: Channel) -> Option<u16> {
        self.wire(request).head.as_ref().map(|(status, _)| *status)
    }

    pub(crate) fn reply_header(&self, request: Channel, name: &str) -> Option<&str> {
        header(&self.wire(request).head.as_ref()?.1, name)
    }

    pub(crate) fn has_output(&self, channel: Channel) -> bool {
        !self.wire(channel).unread.is_empty()
    }

    pub(crate) fn wait_for_output(&mut self, channel: Channel) -> Duration {
        self.wait_for(|host| host.has_output(channel))
    }

    pub(crate) fn wait_for_end(&mut self, request: Channel) -> Duration {
        self.wait_for(|host| host.wire(request).is_finished)
    }

    pub(crate) fn read(&mut self, channel: Channel) -> String {
        String::from_utf8(std::mem::take(self.unread(channel))).unwrap()
    }

    /// The lines, events or body that the core has written. `last_event` follows the events' ids.
    pub(crate) fn read_frames(&mut self, channel: Channel, last_event: &mut Option<String>) -> Vec<String> {
        let text = self.read(channel);
        if self.reply_header(channel, EVENT_STREAM.0) != Some(EVENT_STREAM.1) {
            return text.lines().map(Into::into).collect();
        }
        let field = |name| text.lines().filter_map(move |line| line.strip_prefix(name)).map(String::from);
        *last_event = field("id: ").next_back().or(last_event.take());
        field("data: ").filter(|data| !data.is_empty()).collect()
    }

    pub(crate) fn messages(&mut self, channel: Channel) -> Vec<Value> {
        self.read_frames(channel, &mut None).iter().flat_map(|frame| messages::parse(frame)).collect()
    }

    #[track_caller]
    pub(crate) fn only(&mut self, channel: Channel) -> Value {
        let [message] = self.messages(channel).try_into().expect("exactly one message");
        message
    }
}

/// Those that the message's era calls for.
pub(crate) fn post_headers<'a>(session: Option<&'a str>, message: &'a Value) -> Vec<(&'a str, &'a str)> {
    let mut headers = vec![JSON];
    headers.extend(session.map(|session| ("mcp-session-id", session)));
    if message["params"]["_meta"][VERSION] == MODERN {
        headers.push(("mcp-protocol-version", MODERN));
        headers.extend(message["method"].as_str().map(|method| ("mcp-method", method)));
        let name = message["params"]["name"].as_str().or(message["params"]["uri"].as_str());
        headers.extend(name.map(|name| ("mcp-name", name)));
    }
    headers
}
