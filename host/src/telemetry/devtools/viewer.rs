//! One attached front end: answers its commands, and sends it the history as fast as it reads.

use anyhow::Result;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::history::History;
use super::rows::{self, Rows};

const METHOD_NOT_FOUND: i32 = -32601;
const SERVER_ERROR: i32 = -32000;

pub(super) struct Viewer {
    socket: WebSocketStream<TcpStream>,
    history: watch::Receiver<History>,
    rows: Rows,
    /// The number of the line to send next.
    next: u64,
    is_enabled: bool,
}

impl Viewer {
    pub(super) fn new(socket: WebSocketStream<TcpStream>, site: String, history: watch::Receiver<History>) -> Self {
        Self { socket, history, rows: Rows::new(site), next: 0, is_enabled: false }
    }

    /// Returns when the front end has left, or has been sent all that came before the stop.
    pub(super) async fn run(mut self, mut stopped: watch::Receiver<()>) -> Result<()> {
        loop {
            let next = self.next;
            let has_more = |history: &History| history.since(next).next().is_some();
            tokio::select! {
                biased;
                message = self.socket.next() => match message.transpose()? {
                    Some(Message::Text(command)) => self.handle_command(&serde_json::from_str(&command)?).await?,
                    Some(_) => {}
                    None => return Ok(()),
                },
                true = async { self.history.wait_for(has_more).await.is_ok() }, if self.is_enabled => {
                    self.send_line().await?;
                }
                _ = stopped.changed() => return Ok(self.socket.close(None).await?),
            }
        }
    }

    async fn handle_command(&mut self, command: &Value) -> Result<()> {
        let reply = match self.outcome_of(command) {
            Ok(result) => json!({ "id": command["id"], "result": result }),
            Err((code, message)) => json!({ "id": command["id"], "error": { "code": code, "message": message } }),
        };
        Ok(self.socket.send(Message::text(reply.to_string())).await?)
    }

    fn outcome_of(&mut self, command: &Value) -> Result<Value, (i32, &'static str)> {
        let row = command["params"]["requestId"].as_str().unwrap_or_default();
        let gone = (SERVER_ERROR, "this message is no longer kept");
        match command["method"].as_str().unwrap_or_default() {
            "Network.enable" => {
                self.is_enabled = true;
                Ok(json!({}))
            }
            "Log.enable" => Ok(json!({})),
            "Network.getRequestPostData" => {
                // The history's lock is released before the copy, since the traffic needs it too.
                let line = rows::payload(&self.history.borrow(), row).ok_or(gone)?;
                Ok(json!({ "postData": line.body, "base64Encoded": false }))
            }
            "Network.getResponseBody" => {
                let line = rows::response(&self.history.borrow(), row).ok_or(gone)?;
                Ok(json!({ "body": line.body, "base64Encoded": false }))
            }
            // An empty result would lack the fields that the front end goes on to read.
            _ => Err((METHOD_NOT_FOUND, "only the Network panel and the console have anything to show")),
        }
    }

    async fn send_line(&mut self) -> Result<()> {
        let oldest = self.history.borrow().since(self.next).next().map(|(number, line)| (number, line.clone()));
        let Some((number, line)) = oldest else { return Ok(()) };
        if number > self.next {
            self.rows.handle_gap(number - self.next, line.time);
        }
        self.rows.handle_line(number, &line);
        self.next = number + 1;
        for event in self.rows.poll_events() {
            self.socket.feed(Message::text(event.to_string())).await?;
        }
        Ok(self.socket.flush().await?)
    }
}
