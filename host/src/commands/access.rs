//! `access`: answers for one caller and one tool, and exports the rules for another runtime.

use std::io::{Write, stderr, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use mcp_bridge_common::rights::{DEFAULT_SERVER, Decision, ExportedKey};

use crate::access::unmatched_servers;
use crate::config::access::{KeyFile, Pattern, Roles};
use crate::config::server_list::{self, ListContext};
use crate::config::usage;
use crate::os::clock::now_seconds;

pub(crate) struct Question {
    pub(crate) caller: String,
    /// `SERVER/NAME`, or a name alone for a server that is in no list.
    pub(crate) target: String,
    pub(crate) groups: Vec<String>,
    pub(crate) keys: Option<PathBuf>,
    pub(crate) servers: Option<PathBuf>,
}

/// Returns 0 for yes and 1 for no. Any error is 2, so that a script cannot take it for an answer.
pub(crate) fn check(file: &Path, question: &Question) -> Result<i32> {
    let (is_allowed, reason) = decide(file, question).map_err(|error| usage(format!("{error:#}")))?;
    writeln!(stdout(), "{}: {reason}", if is_allowed { "yes" } else { "no" })?;
    Ok(i32::from(!is_allowed))
}

fn decide(file: &Path, Question { caller, target, groups, keys, servers }: &Question) -> Result<(bool, String)> {
    let roles = Roles::read(file)?;
    let entries = servers.as_ref().map(|list| server_list::read(list, &ListContext::default())).transpose()?;
    let servers = Vec::from_iter(entries.into_iter().flatten().map(|entry| entry.name));
    for warning in if servers.is_empty() { Vec::new() } else { unmatched_servers(&roles, &servers) } {
        writeln!(stderr(), "mcp-bridge: warning: {warning}")?;
    }
    if let Some(path) = keys.as_ref().filter(|_| !caller.contains(':')) {
        let keys = KeyFile::read(path)?;
        if keys.find(caller).is_none_or(|place| keys.keys[place].has_expired(now_seconds())) {
            return Ok((false, format!("{caller} has no good key in {}", path.display())));
        }
    }
    ensure!(
        target.contains('/') || !target.contains("__"),
        "ask with SERVER/NAME, such as {}; for a server in no list, write {DEFAULT_SERVER}/{target}",
        target.replacen("__", "/", 1)
    );
    let listed = servers.iter().find_map(|server| Some((&**server, target.strip_prefix(server)?.strip_prefix('/')?)));
    let (server, name) = listed.or(target.split_once('/')).unwrap_or((DEFAULT_SERVER, target));
    let grant = roles.of(caller, groups);
    let cite = |verb, pattern: Option<&Pattern>| {
        let Pattern { text, role, line, .. } = pattern.expect("the rights were made of these");
        format!("the role {role} {verb} {text} ({}, line {line})", file.display())
    };
    Ok(match grant.rights().at(server).decide(name) {
        Decision::Allowed(place) => (true, cite("allows", grant.allowed().nth(place))),
        Decision::Denied(place) => (false, cite("denies", grant.denied().nth(place))),
        _ if grant.names().is_empty() => (false, format!("{caller} has no role in {}", file.display())),
        Decision::NotAllowed => {
            (false, format!("no role of {caller} allows it; the roles are {}", grant.names().join(", ")))
        }
        Decision::Unclear => {
            (false, "a server might read that name as another, so it needs a role that allows all".into())
        }
    })
}

pub(crate) fn export(file: &Path, keys: &Path) -> Result<()> {
    let (roles, mut exported) = (Roles::read(file)?, Vec::new());
    for key in KeyFile::read(keys)?.keys {
        let rights = roles.of(&key.name, &[]).rights();
        ensure!(
            rights.rates.is_empty() && rights.in_flight.is_none(),
            usage(format!("a role of {} has `rate` or `inFlight`, and only our own host can count calls", key.name))
        );
        exported.push(ExportedKey { expires: key.expiry(), sha256: key.sha256, rights });
    }
    Ok(writeln!(stdout(), "{}", serde_json::json!(exported))?)
}
