//! A client on a child's pipes. It reads while it writes, so that back-pressure cannot deadlock it.

use std::collections::HashMap;
use std::process::{ChildStdin, ChildStdout};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};

use super::call::INITIALIZED;
use super::exchange::{Exchange, FIRST_ID};
use super::{Call, Run, Tally, Until};
use crate::era::Era;
use crate::http::READ_BUFFER;

pub struct StdioClient {
    era: Era,
    piece: usize,
    next_id: u64,
    sender: Sender,
    receiver: BufReader<Receiver>,
    outgoing: Vec<u8>,
    line: Vec<u8>,
}

impl StdioClient {
    pub fn new((stdin, stdout): (ChildStdin, ChildStdout), era: Era, piece: Option<usize>) -> Result<Self> {
        Ok(Self {
            era,
            piece: piece.unwrap_or(usize::MAX),
            next_id: FIRST_ID,
            sender: Sender::from_owned_fd(stdin.into())?,
            receiver: BufReader::with_capacity(READ_BUFFER, Receiver::from_owned_fd(stdout.into())?),
            outgoing: Vec::new(),
            line: Vec::new(),
        })
    }

    pub(super) async fn greet(&mut self) -> Result<()> {
        self.run(&Call::Greeting, 1, Until::Calls(1)).await?;
        if self.era == Era::Legacy {
            self.sender.write_all(format!("{INITIALIZED}\n").as_bytes()).await?;
        }
        Ok(())
    }

    pub(super) async fn run(&mut self, call: &Call, in_flight: usize, until: Until) -> Result<Run> {
        let mut exchange = Exchange::new(call, self.era, "")?;
        let mut tally = Tally::new(until);
        let mut pending = HashMap::new();
        let mut written = 0;
        loop {
            if written == self.outgoing.len() {
                self.outgoing.clear();
                written = 0;
            }
            while pending.len() < in_flight && tally.start_call() {
                exchange.write_request(self.next_id, &mut self.outgoing);
                self.outgoing.push(b'\n');
                pending.insert(self.next_id, Instant::now());
                self.next_id += 1;
            }
            if pending.is_empty() {
                return Ok(tally.finish());
            }
            let unsent = &self.outgoing[written..];
            let piece = &unsent[..unsent.len().min(self.piece)];
            // The answers that have been read are taken first, so that one write holds all the calls that they start.
            let has_answer = memchr::memchr(b'\n', self.receiver.buffer()).is_some();
            tokio::select! {
                biased;
                count = self.sender.write(piece), if !piece.is_empty() && !has_answer => written += count?,
                count = self.receiver.read_until(b'\n', &mut self.line) => {
                    let arrived = Instant::now();
                    ensure!(count? > 0, "stdout closed before the answer");
                    if let Some(id) = exchange.check(&self.line)? {
                        let sent = pending.remove(&id).context("an answer to no open call")?;
                        tally.record(sent, arrived);
                    }
                    self.line.clear();
                }
            }
        }
    }
}
