//! A client's connections to the bridge, which break, stall and are resumed.

use mcp_bridge_guest::machine::{Event, FailureKind};
use serde_json::{Value, json};

use crate::support::{Channel, Host, JSON, Random, STDIO, messages};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transport {
    Stdio,
    /// With a session, if the bridge gives one.
    Streamable,
    OldSse,
}

pub(super) struct Connections {
    pub(super) transport: Transport,
    caller: u64,
    session: Option<String>,
    /// Where to POST.
    old_endpoint: Option<String>,
    readers: Vec<Reader>,
    congested: Vec<Channel>,
}

#[derive(Default)]
struct Reader {
    /// None while it is disconnected.
    channel: Option<Channel>,
    request: Option<u64>,
    last_event: Option<String>,
}

impl Connections {
    pub(super) fn open(host: &mut Host, transport: Transport, caller: u64) -> Self {
        host.caller = caller;
        let channel = match transport {
            Transport::Stdio => Some(STDIO),
            Transport::Streamable => None,
            Transport::OldSse => Some(host.request("GET", "/sse", &[], "")),
        };
        let old_endpoint = channel.and_then(|channel| host.read_frames(channel, &mut None).pop());
        let readers = channel.map(|_| Reader { channel, ..Reader::default() }).into_iter().collect();
        Self { transport, caller, session: None, old_endpoint, readers, congested: Vec::new() }
    }

    pub(super) fn send(&mut self, host: &mut Host, message: &Value) {
        host.caller = self.caller;
        let request = message["id"].as_u64().filter(|_| message["method"].is_string());
        let channel = match &self.old_endpoint {
            _ if self.transport == Transport::Stdio => return host.say(STDIO, message),
            Some(endpoint) => host.request("POST", endpoint, &[JSON], &message.to_string()),
            None => host.post(self.session.as_deref(), message),
        };
        if request.is_some() && self.transport == Transport::Streamable {
            self.readers.push(Reader { channel: Some(channel), request, last_event: None });
        } else {
            assert_eq!(host.status(channel), Some(202), "{}", host.read(channel));
        }
    }

    pub(super) fn receive(&mut self, host: &mut Host) -> Vec<Value> {
        let mut frames = Vec::new();
        for reader in &mut self.readers {
            let Some(channel) = reader.channel.filter(|channel| !host.wire(*channel).is_gone) else { continue };
            frames.extend(host.read_frames(channel, &mut reader.last_event));
        }
        let is_over = |reader: &mut Reader| {
            reader.channel.is_some_and(|channel| host.wire(channel).is_finished || host.wire(channel).is_gone)
        };
        let channels = self.readers.extract_if(.., is_over).filter_map(|reader| reader.channel);
        if let Some(session) = channels.filter_map(|channel| host.reply_header(channel, "mcp-session-id")).last() {
            self.session = Some(session.into());
            self.readers.push(Reader::default());
        }
        frames.iter().flat_map(|frame| messages::parse(frame)).collect()
    }

    pub(super) fn channel_of(&self, request: u64) -> Option<Channel> {
        self.readers.iter().find(|reader| reader.request == Some(request))?.channel
    }

    /// Loses a connection with all that was not read from it. Returns a request that is lost with it.
    pub(super) fn disconnect(&mut self, host: &mut Host, random: &mut Random) -> Option<u64> {
        let index = random.any(0..self.readers.len()).filter(|_| self.transport == Transport::Streamable)?;
        let reader = &mut self.readers[index];
        if let Some(channel) = reader.channel.take().filter(|channel| !host.wire(*channel).is_gone) {
            host.fail(channel, FailureKind::Broken);
        }
        let lost = reader.request.filter(|_| reader.last_event.is_none())?;
        self.readers.remove(index);
        Some(lost)
    }

    pub(super) fn congest(&mut self, host: &mut Host, random: &mut Random) {
        let channels = self.readers.iter().filter_map(|reader| reader.channel);
        if let Some(channel) = random.any(channels.filter(|channel| !self.congested.contains(channel))) {
            self.congested.push(channel);
            host.congest(channel);
        }
    }

    /// Somebody who has learnt the session's id, and has other credentials, finds no such session.
    pub(super) fn try_as_another_caller(&self, host: &mut Host) {
        host.caller = (self.caller + 1) % 3;
        let (ping, mut tries) = (messages::request(1, "ping", json!({})), Vec::new());
        tries.extend(self.old_endpoint.iter().map(|to| host.request("POST", to, &[JSON], &ping.to_string())));
        if let Some(session) = &self.session {
            let last_event = self.readers.iter().find_map(|reader| reader.last_event.as_deref());
            tries.extend([host.post(Some(session), &ping), host.get(session, last_event)]);
            tries.push(host.request("DELETE", "/mcp", &[("mcp-session-id", session)], ""));
        }
        tries.into_iter().for_each(|request| assert_eq!(host.status(request), Some(404), "another caller got in"));
    }

    pub(super) fn reconnect(&mut self, host: &mut Host) {
        host.caller = self.caller;
        host.step(self.congested.drain(..).map(Event::Drained).collect());
        for reader in self.readers.iter_mut().filter(|reader| reader.channel.is_none()) {
            let channel = host.get(self.session.as_ref().unwrap(), reader.last_event.as_deref());
            assert!(matches!(host.status(channel), Some(200 | 204)), "{}", host.read(channel));
            reader.channel = Some(channel);
        }
    }

    pub(super) fn close(self, host: &mut Host, is_polite: bool) {
        host.caller = self.caller;
        if let Some(session) = self.session.filter(|_| is_polite) {
            host.request("DELETE", "/mcp", &[("mcp-session-id", &session)], "");
        }
        for channel in self.readers.iter().filter_map(|reader| reader.channel).filter(|channel| *channel != STDIO) {
            host.fail(channel, FailureKind::Broken);
        }
    }
}
