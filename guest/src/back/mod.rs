//! The ways to reach a server: a process, or a URL.

mod diagnostics;
mod process;
pub(crate) mod remote;

use crate::config::{BackKind, Config};
use crate::io::Io;
use crate::machine::{Direction, Event};
use crate::upstream::Owner;
use crate::wire::{Collected, Fault, Frame, Key, Malformed, Message, code, repair};

pub(crate) enum Order {
    /// A request starts the connection if there is none.
    Send(Message),
    /// Drop the connection, so that the next request starts a new one.
    Reset,
    /// Ask a process this, past the interceptors, and end it if it stays silent.
    Probe(Message),
    /// Go on with a session that another replica began.
    Adopt(Lease),
    /// Open the server's own stream, which a replica otherwise leaves shut.
    Listen,
}

/// What names a legacy session at a URL.
#[derive(Clone)]
pub(crate) struct Lease {
    pub(crate) id: Option<String>,
    pub(crate) version: Option<String>,
    /// As a `Cookie` header.
    pub(crate) cookies: Option<String>,
}

/// What only a replica acts on.
pub(crate) enum News {
    Agreed(Lease),
    /// Whether the server has a stream of its own.
    Stream(bool),
    /// Something that gets no answer has failed.
    Undelivered(Fault),
}

pub(crate) enum Notice {
    Traffic(Traffic),
    /// A line of a process that is no message.
    Text(Direction, Vec<u8>),
    /// The server is there, but no longer knows our session.
    Forgotten,
    News(News),
    /// The connection has ended, and no call that was sent on it will be answered.
    Down {
        fault: Fault,
        exit_code: Option<i32>,
    },
}

pub(crate) enum Traffic {
    /// `origin` is the request on whose stream it came. A request that fails is answered here too.
    Message { message: Message, origin: Option<Key> },
    /// Bytes arrived for this request.
    Heard(Key),
    /// A request that the server turned away, unread, because it had forgotten our session.
    Bounced(Message),
}

pub(crate) trait Link {
    fn handle_order(&mut self, io: &mut Io, order: Order);
    fn handle_event(&mut self, io: &mut Io, event: Event);
    fn handle_timeout(&mut self, io: &mut Io);
    fn poll(&mut self) -> Option<Notice>;
    fn set_paused(&mut self, io: &mut Io, paused: bool);
    /// Whether a sender that can wait should.
    fn is_congested(&self) -> bool;
    /// Delivers what is under way, says goodbye, and then is idle.
    fn close(&mut self, io: &mut Io);
    fn is_idle(&self) -> bool;
}

pub(crate) fn link(config: &Config, owner: Owner) -> Box<dyn Link> {
    match config.back {
        BackKind::Process | BackKind::None => Box::new(process::Process::new(config, owner)),
        BackKind::Remote => Box::new(remote::Remote::new(config, owner)),
    }
}

/// What a server's line, body or event holds.
fn read(config: &Config, collected: Collected) -> Vec<Result<Message, Malformed>> {
    Frame::parse(if config.lenient_json { repair(collected) } else { collected }, config.max_depth).entries
}

/// Who must be told that a server's message could not be read.
enum Casualty {
    /// It was an answer, and this error takes its place.
    Caller(Message),
    /// It was a request, and this error answers it.
    Server(Message),
    Nobody,
}

fn casualty(malformed: &Malformed) -> Casualty {
    match &malformed.id {
        Some(id) if malformed.is_answer => Casualty::Caller(Message::error(id, &unreadable(malformed))),
        Some(id) if malformed.has_method => Casualty::Server(Message::error(id, &malformed.fault)),
        _ => Casualty::Nobody,
    }
}

fn unreadable(malformed: &Malformed) -> Fault {
    match malformed.fault.code {
        code::TOO_LARGE => {
            Fault::new(code::TOO_LARGE, format!("the server's answer was dropped: {}", malformed.fault.message))
        }
        code => {
            let advice = if code == code::PARSE_ERROR && malformed.is_answer { " (see --lenient-json)" } else { "" };
            let Malformed { fault, excerpt, .. } = malformed;
            Fault::new(code::BAD_REPLY, format!("the server sent {}{advice}: {excerpt}", fault.message))
        }
    }
}

impl Notice {
    fn message(message: Message, origin: Option<Key>) -> Self {
        Self::Traffic(Traffic::Message { message, origin })
    }
}
