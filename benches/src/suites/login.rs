//! What a token of `--login` costs a call.

use std::fs;
use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::digest::{SHA256, digest};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::contenders::Direction;
use crate::load::Address;
use crate::process::scratch;
use crate::report::{Goal, Scorecard, Unit, print_heading};
use crate::rig::{Peers, Rig, bridge_binary, rates};
use crate::sampling::Effort;

const VERIFIER: &str = "a-verifier-of-forty-three-letters-or-longer";

pub async fn run(effort: Effort) -> Result<()> {
    fs::create_dir_all(scratch())?;
    fs::write(scratch() + "/keys.json", "")?;
    let key = Command::new(bridge_binary()).args(["keys", "add", "caller"]).current_dir(scratch()).output()?.stdout;
    let (key, plain) = (String::from_utf8(key)?.trim().to_owned(), Direction::Serve.our_command());
    let guarded = plain.replace(" -- ", " --login --keys {scratch}/keys.json --public-host bench.example -- ");
    let start =
        |token: String| Rig::start_at(&guarded, Peers::default(), Address { bearer: Some(token), ..Address::USUAL });
    // A token outlasts the bridge that issued it.
    let issuer = start(key.clone()).await?;
    let token = log_in(issuer.port, &key).await?;
    drop(issuer);
    let mut rigs = [Rig::start(plain, Peers::default()).await?, start(token).await?];
    let rates = rates(&mut rigs, effort.with_rounds(5 * effort.rounds)).await?;

    let mut card = Scorecard::new();
    card.add("Calls a second, with no token", Unit::Count, rates[0], Goal::None);
    card.add("With a token of --login on each call", Unit::Ratio, rates[1] / rates[0], Goal::AtLeast(0.9));
    print_heading("The bridge's own tokens");
    card.print();
    Ok(())
}

/// As a client and a browser would. Gives the access token.
async fn log_in(port: u16, key: &str) -> Result<String> {
    let registered = ask(port, "POST /oauth/register", "", r#"{"redirect_uris":["http://localhost/"]}"#).await?;
    let (client, challenge) = (field(&registered, "client_id")?, BASE64.encode(digest(&SHA256, VERIFIER.as_bytes())));
    let query = format!("response_type=code&client_id={client}&code_challenge={challenge}&code_challenge_method=S256");
    let page = ask(port, &format!("GET /oauth/authorize?{query}"), "", "").await?;
    let form = format!("ticket={}&key={key}", between(&page, r#"name="ticket" value=""#, '"')?);
    let redirect = ask(port, "POST /oauth/sign-in", between(&page, "set-cookie: ", ';')?, &form).await?;
    let code = between(&redirect, "?code=", '&')?;
    let form = format!("grant_type=authorization_code&client_id={client}&code={code}&code_verifier={VERIFIER}");
    field(&ask(port, "POST /oauth/token", "", &form).await?, "access_token")
}

/// The whole reply, with its head.
async fn ask(port: u16, request: &str, cookie: &str, body: &str) -> Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?, String::new());
    let head = format!("Host: localhost\r\nConnection: close\r\nCookie: {cookie}\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{request} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes()).await?;
    stream.read_to_string(&mut reply).await?;
    Ok(reply)
}

fn field(reply: &str, name: &str) -> Result<String> {
    let body: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap_or_default().1)?;
    body[name].as_str().map(Into::into).with_context(|| format!("no {name} in {reply}"))
}

fn between<'a>(reply: &'a str, start: &str, end: char) -> Result<&'a str> {
    let found = reply.split_once(start).and_then(|(_, rest)| rest.split(end).next());
    found.with_context(|| format!("no {start} in {reply}"))
}
