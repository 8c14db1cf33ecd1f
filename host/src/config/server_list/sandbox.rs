//! An entry's `sandbox`, in VS Code's form, with `allowRead` besides. A rule that cannot be enforced is an error.

use std::path::PathBuf;

use mcp_bridge_process::Sandbox;

use super::editor::Editor;
use super::server::EntrySandbox;
use super::variables::Variables;
use crate::config::document::{LineError, Node, Value};
use crate::config::sandbox_rules::{Destination, destination, lies_within};

const SECTIONS: [(&str, &[&str]); 2] = [
    ("filesystem", &["allowRead", "allowWrite", "denyRead", "denyWrite"]),
    ("network", &["allowedDomains", "deniedDomains"]),
];

pub(super) fn read(entry: &Node, variables: &Variables) -> Result<EntrySandbox, LineError> {
    // VS Code also takes one for the whole file.
    let shared = variables.settings.get("sandbox").ok().flatten().filter(|_| variables.editor == Editor::VsCode);
    let rules = entry.get("sandbox")?.or(shared).map(|node| rules(node, variables));
    let rules = rules.transpose().map_err(|error| error.to_string());
    Ok(EntrySandbox { is_enabled: entry.read("sandboxEnabled", Node::flag)? == Some(true), rules })
}

fn rules(node: &Node, variables: &Variables) -> Result<Sandbox, LineError> {
    expect_known(node)?;
    let list = |section, key| node.find(&[section, key])?.map_or(Ok(&[][..]), Node::items);
    let paths = |key| -> Result<Vec<_>, LineError> {
        list("filesystem", key)?.iter().map(|item| Ok((item, path(item, key, variables)?))).collect()
    };
    let mut sandbox = Sandbox { is_of_entry: true, ..Sandbox::default() };
    for (key, grants) in [("allowRead", &mut sandbox.read), ("allowWrite", &mut sandbox.write)] {
        for (item, path) in paths(key)? {
            path.metadata().map_err(|error| item.error(format!("this path of `{key}` cannot be granted: {error}")))?;
            grants.push(path);
        }
    }
    for (item, path) in paths("denyWrite")? {
        sandbox.read.extend(sandbox.write.extract_if(.., |grant| lies_within(grant, &path)));
        sandbox.deny_write.extend(exception(item, "denyWrite", path, &sandbox.write)?);
    }
    for (item, path) in paths("denyRead")? {
        for grants in [&mut sandbox.read, &mut sandbox.write] {
            grants.retain(|grant| !lies_within(grant, &path));
        }
        let readable = [&sandbox.read[..], &sandbox.write, &["/etc".into(), "/usr".into()]].concat();
        sandbox.deny_read.extend(exception(item, "denyRead", path, &readable)?);
    }

    let domain =
        |item: &Node, key| destination(&variables.value(item)?).map_err(|cause| unenforceable(item, key, cause));
    for item in list("network", "allowedDomains")? {
        match domain(item, "allowedDomains")? {
            Destination::Host(grant) => sandbox.hosts.push(grant),
            Destination::Port(port) => sandbox.ports.push(port),
        }
    }
    for item in list("network", "deniedDomains")? {
        match domain(item, "deniedDomains")? {
            _ if !sandbox.ports.is_empty() => Err("a :PORT is open on every host"),
            Destination::Host(grant) if grant.port.is_none() => Ok(grant.pattern),
            _ => Err("a host is denied on all ports or on none"),
        }
        .map(|pattern| sandbox.denied_hosts.push(pattern))
        .map_err(|cause| unenforceable(item, "deniedDomains", cause))?;
    }
    Ok(sandbox)
}

/// A rule that is switched off, or empty, asks for nothing.
fn expect_known(node: &Node) -> Result<(), LineError> {
    let asks = |rule: &&Node| match &rule.value {
        Value::Null | Value::Bool(false) => false,
        Value::List(items) | Value::Object(items) => !items.is_empty(),
        _ => true,
    };
    let unknown = |rule: &Node| Err(unenforceable(rule, &rule.key, "the bridge has no such rule"));
    for section in node.fields()?.iter().filter(asks) {
        let Some((_, keys)) = SECTIONS.iter().find(|(name, _)| section.key.eq_ignore_ascii_case(name)) else {
            return unknown(section);
        };
        let is_unknown = |rule: &&Node| !keys.iter().any(|key| rule.key.eq_ignore_ascii_case(key));
        section.fields()?.iter().filter(asks).filter(is_unknown).try_for_each(unknown)?;
    }
    Ok(())
}

fn path(item: &Node, key: &str, variables: &Variables) -> Result<PathBuf, LineError> {
    let path = variables.path(item)?;
    match !path.exists() && item.text()?.contains(['*', '?', '[']) {
        true => Err(unenforceable(item, key, "a path cannot be a pattern")),
        false => Ok(path),
    }
}

/// None where no grant takes the path in, so that it is denied already.
fn exception(item: &Node, key: &str, path: PathBuf, grants: &[PathBuf]) -> Result<Option<PathBuf>, LineError> {
    match (grants.iter().any(|grant| lies_within(&path, grant)), path.exists()) {
        (false, _) => Ok(None),
        (true, true) => Ok(Some(path)),
        (true, false) => Err(unenforceable(item, key, "the path lies within a grant, and does not exist yet")),
    }
}

fn unenforceable(node: &Node, key: &str, cause: &str) -> LineError {
    node.error(format!("the sandbox rule `{key}` cannot be enforced: {cause}"))
}
