//! The echo server on Streamable HTTP, on one thread. It is also the bare server.

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::rc::Rc;

use anyhow::Result;
use tokio::net::{TcpSocket, TcpStream};

use super::answer::{Answerer, Outcome};
use crate::era::Era;
use crate::http::{Connection, Message};

/// Room for every connection of the busiest suite to arrive at once.
const BACKLOG: u32 = 4096;

macro_rules! head {
    ($status:literal $(, $header:literal)*) => {
        concat!("HTTP/1.1 ", $status, "\r\n" $(, $header, "\r\n")*)
    };
}

pub async fn serve(answerer: Answerer, port: u16, piece: Option<usize>) -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let listener = socket.listen(BACKLOG)?;
    let answerer = Rc::new(RefCell::new(answerer));
    loop {
        let (stream, _) = listener.accept().await?;
        let answerer = answerer.clone();
        tokio::task::spawn_local(async move {
            if let Err(error) = converse(stream, &answerer, piece).await {
                eprintln!("echo server: {error:#}");
            }
        });
    }
}

async fn converse(stream: TcpStream, answerer: &RefCell<Answerer>, piece: Option<usize>) -> Result<()> {
    let mut connection = Connection::new(stream)?;
    let (mut request, mut body) = (Message::default(), Vec::new());
    while connection.has_more().await {
        connection.receive(&mut request).await?;
        body.clear();
        let head = respond(&request, &mut answerer.borrow_mut(), &mut body)?;
        if head == ANSWERED && piece.is_some() {
            body.splice(..0, *b"data: ");
            body.extend_from_slice(b"\n\n");
            let head = head!("200 OK", "Content-Type: text/event-stream");
            connection.send(head, &body, piece).await?;
        } else {
            connection.send(head, &body, None).await?;
        }
    }
    Ok(())
}

const ANSWERED: &str = head!("200 OK", "Content-Type: application/json");

/// Writes the response's body and returns its head.
fn respond(request: &Message, answerer: &mut Answerer, body: &mut Vec<u8>) -> Result<&'static str> {
    if !request.start_line.starts_with("POST /mcp ") {
        let is_endpoint = request.start_line.contains(" /mcp ");
        return Ok(if is_endpoint { head!("405 Method Not Allowed", "Allow: POST") } else { head!("404 Not Found") });
    }
    let lacks_session = answerer.era == Era::Legacy && request.session.is_empty();
    Ok(match answerer.answer(&request.body, body)? {
        Outcome::Initialized => {
            head!("200 OK", "Content-Type: application/json", "Mcp-Session-Id: echo-session")
        }
        _ if lacks_session => {
            body.clear();
            head!("400 Bad Request")
        }
        Outcome::Listening => {
            body.clear();
            head!("501 Not Implemented")
        }
        Outcome::Silent => head!("202 Accepted"),
        Outcome::UnknownMethod if answerer.era == Era::Modern => {
            head!("404 Not Found", "Content-Type: application/json")
        }
        Outcome::Refused if answerer.era == Era::Modern => {
            head!("400 Bad Request", "Content-Type: application/json")
        }
        Outcome::Answered | Outcome::UnknownMethod | Outcome::Refused => ANSWERED,
    })
}
