//! A Streamable HTTP client, with one connection for each call in flight.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::call::{INITIALIZED, excerpt};
use super::exchange::{Exchange, FIRST_ID};
use super::{Call, GetStream, HANG, Run, Tally, Until, unless_hung};
use crate::era::Era;
use crate::http::{Connection, Message};

/// How many sessions are opened at a time.
const GREETERS: usize = 16;

/// What a client is told about a server, besides its port.
#[derive(Clone)]
pub struct Address {
    pub path: &'static str,
    /// What the bridge puts before the names of tools.
    pub namespace: &'static str,
    pub bearer: Option<String>,
    pub tls: Option<Arc<ClientConfig>>,
}

impl Address {
    pub const USUAL: Self = Self { path: "/mcp", namespace: "", bearer: None, tls: None };
}

pub struct HttpClient {
    endpoint: Rc<Endpoint>,
    /// The buffers of earlier runs, so that no timed call pays for their growth.
    spare: Vec<Buffers>,
}

struct Endpoint {
    port: u16,
    address: Address,
    era: Era,
    piece: Option<usize>,
    next_id: Cell<u64>,
    /// Calls take these in turn.
    sessions: RefCell<Vec<String>>,
}

#[derive(Default)]
struct Buffers {
    head: String,
    request: Vec<u8>,
    response: Message,
}

/// What the callers of one run share.
struct Work {
    is_greeting: bool,
    /// It lacks the session and the length.
    head: String,
    exchange: RefCell<Exchange>,
    tally: RefCell<Tally>,
}

struct Caller {
    endpoint: Rc<Endpoint>,
    connection: Connection,
    buffers: Buffers,
}

impl HttpClient {
    pub fn new(port: u16, address: Address, era: Era, piece: Option<usize>) -> Self {
        let (next_id, sessions) = (Cell::new(FIRST_ID), RefCell::default());
        Self { endpoint: Rc::new(Endpoint { port, address, era, piece, next_id, sessions }), spare: Vec::new() }
    }

    /// Greets the server as `clients` new clients. Later calls use their sessions too.
    pub async fn greet(&mut self, clients: usize) -> Result<()> {
        let run = self.run(&Call::Greeting, clients.min(GREETERS), Until::Calls(clients));
        unless_hung(HANG, run).await.map(drop)
    }

    pub fn sessions(&self) -> usize {
        self.endpoint.sessions.borrow().len()
    }

    /// Opens the GET stream of the newest session.
    pub fn open_get_stream(&self) -> Result<GetStream> {
        let sessions = self.endpoint.sessions.borrow();
        let mut request = self.endpoint.head("GET", "Accept: text/event-stream\r\n");
        add_session(sessions.last().context("the bridge gave out no session id")?, &mut request);
        GetStream::open(self.endpoint.port, &(request + "\r\n"))
    }

    pub(super) async fn run(&mut self, call: &Call, in_flight: usize, until: Until) -> Result<Run> {
        // Connections are new for each run, since servers close idle ones.
        let mut callers = Vec::new();
        for _ in 0..in_flight {
            callers.push(Caller {
                endpoint: self.endpoint.clone(),
                connection: self.endpoint.connect().await?,
                buffers: self.spare.pop().unwrap_or_default(),
            });
        }
        let work = Rc::new(Work {
            is_greeting: matches!(call, Call::Greeting),
            head: self.endpoint.head_for(call),
            exchange: Exchange::new(call, self.endpoint.era, self.endpoint.address.namespace)?.into(),
            tally: Tally::new(until).into(),
        });
        let mut tasks = JoinSet::new();
        for caller in callers {
            tasks.spawn_local(caller.keep_calling(work.clone()));
        }
        while let Some(buffers) = tasks.join_next().await {
            self.spare.push(buffers??);
        }
        Ok(work.tally.borrow_mut().finish())
    }
}

impl Caller {
    async fn keep_calling(mut self, work: Rc<Work>) -> Result<Buffers> {
        while work.tally.borrow_mut().start_call() {
            let id = self.endpoint.next_id.replace(self.endpoint.next_id.get() + 1);
            self.write_request(&work, id);
            let sent = Instant::now();
            let arrived = self.post("200").await?;
            check_response(&mut work.exchange.borrow_mut(), id, &self.buffers.response)?;
            work.tally.borrow_mut().record(sent, arrived);
            if work.is_greeting && self.endpoint.era == Era::Legacy {
                self.confirm_session().await?;
            }
        }
        Ok(self.buffers)
    }

    fn write_request(&mut self, work: &Work, id: u64) {
        let Buffers { head, request, .. } = &mut self.buffers;
        head.clone_from(&work.head);
        let sessions = self.endpoint.sessions.borrow();
        if !work.is_greeting && !sessions.is_empty() {
            add_session(&sessions[id as usize % sessions.len()], head);
        }
        request.clear();
        work.exchange.borrow().write_request(id, request);
    }

    async fn confirm_session(&mut self) -> Result<()> {
        let session = Some(self.buffers.response.session.clone()).filter(|session| !session.is_empty());
        if let Some(session) = &session {
            add_session(session, &mut self.buffers.head);
        }
        INITIALIZED.as_bytes().clone_into(&mut self.buffers.request);
        self.post("202").await?;
        self.endpoint.sessions.borrow_mut().extend(session);
        Ok(())
    }

    async fn post(&mut self, status: &str) -> Result<Instant> {
        let Buffers { head, request, response } = &mut self.buffers;
        self.connection.send(head, request, self.endpoint.piece).await?;
        let arrived = self.connection.receive(response).await?;
        ensure!(
            response.status() == Some(status),
            "expected {status}, got {}: {}",
            response.start_line,
            excerpt(&response.body)
        );
        Ok(arrived)
    }
}

impl Endpoint {
    async fn connect(&self) -> Result<Connection> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        match &self.address.tls {
            Some(config) => Connection::with_tls(stream, config.clone()).await,
            None => Connection::new(stream),
        }
    }

    fn head_for(&self, call: &Call) -> String {
        let mut head =
            self.head("POST", "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n");
        if self.era == Era::Modern {
            head += &format!("Mcp-Method: {}\r\n", call.method(self.era));
            head.extend(call.tool().map(|tool| format!("Mcp-Name: {}{tool}\r\n", self.address.namespace)));
        }
        head
    }

    fn head(&self, method: &str, headers: &str) -> String {
        let (path, port, revision) = (self.address.path, self.port, self.era.revision());
        let mut head = format!(
            "{method} {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{headers}MCP-Protocol-Version: {revision}\r\n"
        );
        head.extend(self.address.bearer.iter().map(|token| format!("Authorization: Bearer {token}\r\n")));
        head
    }
}

fn add_session(session: &str, head: &mut String) {
    head.extend(["Mcp-Session-Id: ", session, "\r\n"]);
}

fn check_response(exchange: &mut Exchange, id: u64, response: &Message) -> Result<()> {
    let mut answers = 0;
    let mut check = |message: &[u8]| -> Result<()> {
        if let Some(answered) = exchange.check(message)? {
            ensure!(answered == id, "call {id} got the answer to call {answered}");
            answers += 1;
        }
        Ok(())
    };
    if response.is_event_stream {
        for_each_event(&response.body, check)?;
    } else {
        check(&response.body)?;
    }
    ensure!(answers == 1, "call {id} got {answers} answers");
    Ok(())
}

/// Visits the data of each complete event that has any.
fn for_each_event(stream: &[u8], mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let (mut data, mut start) = (Cow::Borrowed(&[][..]), 0);
    for end in memchr::memchr_iter(b'\n', stream) {
        let line = stream[start..end].trim_ascii_end();
        start = end + 1;
        match line.strip_prefix(b"data:") {
            Some(first) if data.is_empty() => data = Cow::Borrowed(first),
            Some(more) => data.to_mut().extend_from_slice(more),
            None if line.is_empty() && !data.is_empty() => visit(&std::mem::take(&mut data))?,
            None => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_must_hold_exactly_one_complete_answer() {
        let passes = |stream: &str| {
            let response = Message { is_event_stream: true, body: stream.into(), ..Message::default() };
            check_response(&mut Exchange::new(&Call::echo(0), Era::Legacy, "").unwrap(), 7, &response).is_ok()
        };
        let preamble = ": hello\n\nid: 1\ndata: \n\ndata: {\"method\":\"notifications/progress\"}\n\n";
        let answer = "data: {\"id\":7,\r\ndata: \"result\":{\"content\":[{\"text\":\"7:\"}]}}\r\n\r\n";
        assert!(passes(&format!("{preamble}{answer}")));
        assert!(!passes(preamble));
        assert!(!passes(answer.trim_end()));
        assert!(!passes(&answer.repeat(2)));
        assert!(!passes(&answer.replace('7', "8")));
    }
}
