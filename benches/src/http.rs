//! The HTTP/1.1 that both peers speak: one kept-alive connection, whose buffers are reused.

use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use rustls::ClientConfig;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub const READ_BUFFER: usize = 64 * 1024;
pub const END_OF_HEAD: &[u8] = b"\r\n\r\n";
/// Up to this size, copying a body behind its head is cheaper than a vectored write.
const SMALL_BODY: usize = 4096;

pub struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    scratch: Vec<u8>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A request or a response.
#[derive(Default)]
pub struct Message {
    pub start_line: String,
    /// Empty if it names none.
    pub session: String,
    pub is_event_stream: bool,
    pub body: Vec<u8>,
}

pub enum Framing {
    Length(usize),
    Chunked,
}

impl Connection {
    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self::over(stream))
    }

    /// Shakes hands with a server whose certificate names the address that it listens on.
    pub async fn with_tls(stream: TcpStream, config: Arc<ClientConfig>) -> Result<Self> {
        stream.set_nodelay(true)?;
        let name = stream.peer_addr()?.ip().into();
        Ok(Self::over(TlsConnector::from(config).connect(name, stream).await?))
    }

    fn over(stream: impl Stream + 'static) -> Self {
        Self { stream: BufReader::with_capacity(READ_BUFFER, Box::new(stream)), scratch: Vec::new() }
    }

    /// `head` lacks the framing header. With a `piece`, the body goes in chunks of that size.
    pub async fn send(&mut self, head: &str, body: &[u8], piece: Option<usize>) -> Result<()> {
        let (stream, prefix) = (self.stream.get_mut(), &mut self.scratch);
        prefix.clear();
        let Some(piece) = piece else {
            write_head(head, body.len(), prefix);
            if body.len() <= SMALL_BODY {
                prefix.extend_from_slice(body);
                stream.write_all(prefix).await?;
            } else {
                stream.write_all_buf(&mut prefix.as_slice().chain(body)).await?;
            }
            return Ok(stream.flush().await?);
        };
        write!(*prefix, "{head}Transfer-Encoding: chunked\r\n\r\n")?;
        for chunk in body.chunks(piece).chain([&[][..]]) {
            write!(*prefix, "{:x}\r\n", chunk.len())?;
            stream.write_all_buf(&mut prefix.as_slice().chain(chunk).chain(&b"\r\n"[..])).await?;
            prefix.clear();
        }
        Ok(stream.flush().await?)
    }

    /// Waits for the next message to begin, or for the peer to leave.
    pub async fn has_more(&mut self) -> bool {
        self.stream.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty())
    }

    /// Returns when the body's last byte came, which may be before a chunked stream's end.
    pub async fn receive(&mut self, message: &mut Message) -> Result<Instant> {
        message.body.clear();
        if let Framing::Length(length) = self.read_head(message).await? {
            self.read_exactly(length, &mut message.body).await?;
            return Ok(Instant::now());
        }
        let mut arrived = Instant::now();
        loop {
            let length = usize::from_str_radix(self.read_line().await?, 16)?;
            self.read_exactly(length, &mut message.body).await?;
            ensure!(self.read_line().await?.is_empty(), "a chunk is longer than announced");
            if length == 0 {
                return Ok(arrived);
            }
            arrived = Instant::now();
        }
    }

    async fn read_head(&mut self, message: &mut Message) -> Result<Framing> {
        self.scratch.clear();
        while !self.scratch.ends_with(END_OF_HEAD) {
            ensure!(self.stream.read_until(b'\n', &mut self.scratch).await? > 0, "the connection closed early");
        }
        message.parse_head(&self.scratch)
    }

    async fn read_line(&mut self) -> Result<&str> {
        self.scratch.clear();
        self.stream.read_until(b'\n', &mut self.scratch).await?;
        let line = self.scratch.strip_suffix(b"\r\n").context("the connection closed early")?;
        Ok(str::from_utf8(line)?)
    }

    async fn read_exactly(&mut self, mut length: usize, body: &mut Vec<u8>) -> Result<()> {
        while length > 0 {
            let ready = self.stream.fill_buf().await?;
            ensure!(!ready.is_empty(), "the connection closed inside a body");
            let taken = ready.len().min(length);
            body.extend_from_slice(&ready[..taken]);
            self.stream.consume(taken);
            length -= taken;
        }
        Ok(())
    }
}

impl Message {
    /// Sets every field but the body.
    pub fn parse_head(&mut self, head: &[u8]) -> Result<Framing> {
        let (head, mut start) = (str::from_utf8(head)?, 0);
        let mut lines = memchr::memchr_iter(b'\n', head.as_bytes())
            .map(|end| head[std::mem::replace(&mut start, end + 1)..end].trim_ascii_end());
        lines.next().unwrap_or_default().clone_into(&mut self.start_line);
        self.session.clear();
        self.is_event_stream = false;
        let mut framing = Framing::Length(0);
        for line in lines {
            if let Some(length) = value_of("content-length:", line) {
                framing = Framing::Length(length.parse()?);
            } else if value_of("transfer-encoding:", line).is_some() {
                framing = Framing::Chunked;
            } else if let Some(kind) = value_of("content-type:", line) {
                self.is_event_stream = kind.starts_with("text/event-stream");
            } else if let Some(session) = value_of("mcp-session-id:", line) {
                session.clone_into(&mut self.session);
            }
        }
        Ok(framing)
    }

    pub fn status(&self) -> Option<&str> {
        self.start_line.split(' ').nth(1)
    }
}

/// Appends `head`, and ends it with the body's length.
pub fn write_head(head: &str, length: usize, out: &mut Vec<u8>) {
    for part in [head, "Content-Length: ", itoa::Buffer::new().format(length), "\r\n\r\n"] {
        out.extend_from_slice(part.as_bytes());
    }
}

fn value_of<'a>(name: &str, line: &'a str) -> Option<&'a str> {
    let (start, value) = line.split_at_checked(name.len())?;
    start.eq_ignore_ascii_case(name).then(|| value.trim_ascii_start())
}
