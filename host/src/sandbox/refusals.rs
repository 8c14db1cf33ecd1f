//! What a confined process was refused, in words, and the flag that would allow it.

use std::path::Path;

use mcp_bridge_process::{Limit, Refusal, Refusals, Sandbox};

const WEB_PORTS: [u16; 2] = [80, 443];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    /// The registry and its hosts may be on a private network.
    Fetching,
    Serving,
}

/// The line for the log, unless it has been there already.
pub(super) fn record(sandbox: &Sandbox, phase: Phase, refusal: &Refusal) -> Option<String> {
    let is_last = sandbox.refusals.insert(refusal)? == Refusals::CAPACITY;
    Some(explain(sandbox, phase, refusal) + if is_last { " (further refusals are not logged)" } else { "" })
}

pub(crate) fn explain(sandbox: &Sandbox, phase: Phase, refusal: &Refusal) -> String {
    let subject = if phase == Phase::Fetching { "the fetch" } else { "the server" };
    let event = match refusal {
        Refusal::Read(path) => format!("may not read {path:?}"),
        Refusal::Write(path) => format!("may not write to {path:?}"),
        Refusal::Direct(address) => format!("may not connect to {address} without the proxy"),
        Refusal::Host(host, port) => format!("may not reach {host}:{port}"),
        Refusal::DeniedHost(host) => format!("may not reach {host}, which is among `deniedDomains`"),
        Refusal::PrivateAddress(host, address) => {
            format!("may not reach {host}, since its address {} is not public", address.ip())
        }
        Refusal::Limit(limit) => limit_hit(*limit),
    };
    let place = if sandbox.is_of_entry && phase == Phase::Serving { " (in a list, under `sandbox`)" } else { "" };
    let remedy = flag(phase, refusal).map(|flag| format!("; to allow it, add {flag}{place}"));
    format!("{subject} {event}{}", remedy.unwrap_or_default())
}

/// As it would be typed in a shell.
pub(crate) fn flag(phase: Phase, refusal: &Refusal) -> Option<String> {
    let path = |path: &Path| quoted(&path.to_string_lossy());
    let host_flag = if phase == Phase::Fetching { "--allow-download" } else { "--allow-net" };
    Some(match refusal {
        Refusal::Read(file) => format!("--allow-read {}", path(file)),
        Refusal::Write(file) => format!("--allow-write {}", path(file)),
        Refusal::Direct(address) if phase == Phase::Serving => format!("--allow-net :{}", address.port()),
        Refusal::Host(host, port) if WEB_PORTS.contains(port) => format!("{host_flag} {}", quoted(host)),
        Refusal::Host(host, port) => format!("{host_flag} {}", quoted(&format!("{host}:{port}"))),
        Refusal::PrivateAddress(_, address) => format!("{host_flag} {}", quoted(&address.to_string())),
        Refusal::Direct(_) | Refusal::DeniedHost(_) | Refusal::Limit(_) => return None,
    })
}

pub(super) fn limit_hit(limit: Limit) -> String {
    match limit {
        Limit::Memory(most) => format!("was killed for using more than --max-server-memory, {} MiB", most >> 20),
        Limit::Processes(most) => format!("was refused a process beyond --max-server-processes {most}"),
        Limit::OpenFiles(most) => format!("was refused a file beyond --max-server-files {most}"),
    }
}

fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|letter| letter.is_alphanumeric() || "/._-:@+".contains(letter));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
