//! A legacy session's GET stream. The runtime does not watch its socket, so nothing that arrives wakes the client.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use anyhow::{Result, bail, ensure};
use memchr::memmem;

use super::HANG;
use crate::http::{END_OF_HEAD, Message};

pub struct GetStream(BufReader<TcpStream>);

impl GetStream {
    pub(super) fn open(port: u16, request: &str) -> Result<Self> {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_read_timeout(Some(HANG))?;
        socket.write_all(request.as_bytes())?;
        let (mut stream, mut head, mut response) = (BufReader::new(socket), Vec::new(), Message::default());
        while !head.ends_with(END_OF_HEAD) {
            ensure!(stream.read_until(b'\n', &mut head)? > 0, "a GET got no response");
        }
        response.parse_head(&head)?;
        ensure!(response.status() == Some("200") && response.is_event_stream, "a GET got {}", response.start_line);
        stream.get_ref().set_nonblocking(true)?;
        Ok(Self(stream))
    }

    /// Counts the SSE comments that came since the last time. Fails if the stream has ended.
    pub fn take_keep_alives(&mut self) -> Result<usize> {
        let mut arrived = Vec::new();
        match self.0.read_to_end(&mut arrived) {
            Err(error) if error.kind() == ErrorKind::WouldBlock && !arrived.ends_with(b"0\r\n\r\n") => {
                Ok(memmem::find_iter(&arrived, "\n:").count())
            }
            _ => bail!("a GET stream has ended"),
        }
    }
}
