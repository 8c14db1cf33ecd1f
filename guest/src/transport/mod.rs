//! The ways to reach a server. A process and a URL carry messages; a raw process and ndjson carry any bytes.

mod diagnostics;
mod http;
mod lazy;
mod ndjson;
mod no_server;
mod process;
mod raw_process;
mod reader;
mod retries;
mod splitter;

pub(crate) use http::SessionOwnership;
use mcp_bridge_common::config::{Back, Config};
pub(crate) use ndjson::Ndjson;
pub(crate) use no_server::NoServer;
pub(crate) use raw_process::RawProcess;
pub(crate) use splitter::{Splitter, Splitting};

use crate::ids::{TransportTimer, UpstreamId};
use crate::io::Io;
use crate::machine::Event;
use crate::wire::{Fault, Key, Line, Message, Method};

pub(crate) trait Transport {
    fn handle_command(&mut self, io: &mut Io, command: TransportCommand);
    fn handle_event(&mut self, io: &mut Io, event: Event);
    fn handle_timer(&mut self, io: &mut Io, timer: TransportTimer);
    fn poll(&mut self) -> Option<TransportEvent>;
    /// Stops or starts reading from the server.
    fn set_paused(&mut self, io: &mut Io, paused: bool);
    /// Whether a sender that can wait should.
    fn is_congested(&self) -> bool;
    /// Whether [`TransportEvent::Instructions`] is about to come, so that an `initialize` should wait for it.
    fn owes_instructions(&self) -> bool {
        false
    }
    /// Of a merger: the member that has this name from that list, and its own name for it.
    fn member_for(&self, _: Method, _: &str) -> Option<(String, String)> {
        None
    }
    /// Delivers what is under way, ends the connection, and then is idle.
    fn close(&mut self, _: &mut Io) {}
    fn is_idle(&self) -> bool {
        true
    }
}

/// Towards the server.
pub(crate) enum TransportCommand {
    /// A request starts the connection if there is none.
    Send(Message),
    /// A transport of messages drops a line that is none.
    Write(Line),
    /// A relay's client has closed its output.
    EndInput,
    /// Drop the connection, so that the next request starts a new one.
    Reset,
    /// Ask a process this, past the interceptors, and end it if it stays silent.
    Probe(Message),
    /// Go on with a session that was begun elsewhere.
    Adopt(RemoteSession),
    /// Open the server's own stream, which a borrowed session otherwise leaves shut.
    Listen,
}

/// From the server.
pub(crate) enum TransportEvent {
    Traffic(Traffic),
    /// What has passed the interceptors or a relay, and a process's text that is no message.
    Line(Line),
    /// The server is there, but no longer knows our session.
    SessionLost,
    Session(SessionEvent),
    /// The connection has ended, and no call that was sent on it will be answered.
    Down {
        fault: Fault,
        exit_code: Option<i32>,
    },
    /// The server's `instructions`, as JSON, have changed since its handshake.
    Instructions(Option<String>),
    /// A relay's far end has closed its output.
    OutputEnded,
    /// A relay's far end has ended, and the bridge ends with this code.
    Exited(i32),
}

pub(crate) enum Traffic {
    /// `origin` is the request on whose stream it came. A request that fails is answered here too.
    Message { message: Message, origin: Option<Key> },
    /// Bytes arrived for this request.
    Heard(Key),
    /// A request that the server turned away, unread, because it had forgotten our session.
    Bounced(Message),
}

/// What matters only to whoever has lent us the session.
pub(crate) enum SessionEvent {
    Established(RemoteSession),
    /// Whether the server has a stream of its own.
    Stream(bool),
    /// Something that gets no answer has failed.
    Undelivered(Fault),
}

/// What names a session at a URL.
#[derive(Clone)]
pub(crate) struct RemoteSession {
    pub(crate) id: Option<String>,
    pub(crate) version: Option<String>,
    /// As a `Cookie` header.
    pub(crate) cookies: Option<String>,
}

/// Of a transport of messages.
#[derive(Clone, Copy)]
pub(crate) enum Settings {
    Process(process::Settings),
    Lazy(process::Settings, lazy::Settings),
    Http(http::Settings),
}

impl Settings {
    pub(crate) fn new(config: &Config, sessions: SessionOwnership) -> Self {
        match (config.back, lazy::Settings::new(config)) {
            (Back::Remote(remote), _) => Self::Http(http::Settings::new(config, remote, sessions)),
            (Back::Process, Some(lazy)) => Self::Lazy(process::Settings::new(config), lazy),
            _ => Self::Process(process::Settings::new(config)),
        }
    }

    pub(crate) fn open(self, io: &mut Io, upstream: UpstreamId) -> Box<dyn Transport> {
        match self {
            Self::Process(settings) => Box::new(process::Process::new(io, upstream, settings)),
            Self::Lazy(settings, lazy) => {
                let process = Self::Process(settings).open(io, upstream);
                Box::new(lazy::Lazy::new(io, upstream, lazy, process))
            }
            Self::Http(settings) => Box::new(http::HttpTransport::new(io, upstream, settings)),
        }
    }
}

impl TransportEvent {
    pub(crate) fn message(message: Message, origin: Option<Key>) -> Self {
        Self::Traffic(Traffic::Message { message, origin })
    }
}
