//! The least that any bridge must do: HTTP's framing on one side, and lines on the other.
//!
//! It carries one call at a time, with blocking calls: a read and a write in each direction, and nothing else.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write, stdin, stdout};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use memchr::memmem::Finder;

use crate::http::{END_OF_HEAD, Framing, Message, write_head};

const ANSWERED: &str = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n";
const ACCEPTED: &str = "HTTP/1.1 202 Accepted\r\n";

#[derive(Subcommand)]
pub enum Options {
    /// Let an HTTP client reach a stdio server
    Serve {
        port: u16,
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Let a stdio client reach an HTTP server
    Connect { url: String },
}

struct Socket {
    stream: BufReader<TcpStream>,
    scratch: Vec<u8>,
}

pub fn run(options: Options) -> Result<()> {
    match options {
        Options::Serve { port, command } => serve(port, &command),
        Options::Connect { url } => connect(&url),
    }
}

fn serve(port: u16, command: &[String]) -> Result<()> {
    // The child ends when its stdin closes.
    let child = Command::new(&command[0]).args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, mut output) = child.stdin.zip(child.stdout.map(BufReader::new)).context("no pipes")?;
    let (mut request, mut line, id) = (Message::default(), Vec::new(), Finder::new(r#""id":"#));
    for stream in TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.incoming() {
        let mut client = Socket::new(stream?)?;
        while client.receive(&mut request)? {
            request.body.push(b'\n');
            input.write_all(&request.body)?;
            if id.find(&request.body).is_some() {
                line.clear();
                output.read_until(b'\n', &mut line)?;
                client.send(ANSWERED, line.trim_ascii_end())?;
            } else {
                client.send(ACCEPTED, b"")?;
            }
        }
    }
    Ok(())
}

fn connect(url: &str) -> Result<()> {
    let (host, path) = url.strip_prefix("http://").and_then(|rest| rest.split_once('/')).context("not an HTTP URL")?;
    let mut server = Socket::new(TcpStream::connect(host)?)?;
    let mut head = format!(
        "POST /{path} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\n"
    );
    let (mut input, mut output) = (stdin().lock(), File::from(stdout().as_fd().try_clone_to_owned()?));
    let (mut line, mut response) = (Vec::new(), Message::default());
    while input.read_until(b'\n', &mut line)? > 0 {
        server.send(&head, line.trim_ascii_end())?;
        line.clear();
        ensure!(server.receive(&mut response)?, "the server left");
        // The echo server names the session once, in its answer to `initialize`.
        if !response.session.is_empty() {
            head.extend(["Mcp-Session-Id: ", &response.session, "\r\n"]);
        }
        if !response.body.is_empty() {
            response.body.push(b'\n');
            output.write_all(&response.body)?;
        }
    }
    Ok(())
}

impl Socket {
    fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), scratch: Vec::new() })
    }

    fn send(&mut self, head: &str, body: &[u8]) -> Result<()> {
        self.scratch.clear();
        write_head(head, body.len(), &mut self.scratch);
        self.scratch.extend_from_slice(body);
        Ok(self.stream.get_mut().write_all(&self.scratch)?)
    }

    /// Gives `false` once the peer has left.
    fn receive(&mut self, message: &mut Message) -> Result<bool> {
        self.scratch.clear();
        while !self.scratch.ends_with(END_OF_HEAD) {
            if self.stream.read_until(b'\n', &mut self.scratch)? == 0 {
                return Ok(false);
            }
        }
        let Framing::Length(length) = message.parse_head(&self.scratch)? else {
            bail!("the relay takes no chunked body");
        };
        message.body.resize(length, 0);
        self.stream.read_exact(&mut message.body)?;
        Ok(true)
    }
}
