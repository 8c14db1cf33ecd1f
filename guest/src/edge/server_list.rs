//! `TARGET_SERVERS`: the servers that the edge merges, as JSON. No error repeats a value, since the client reads it.

use mcp_bridge_common::config::{Config, Front, Http, Member, ToolPolicy};

use super::target::Target;
use crate::json::{Document, Json};

const MAX_DEPTH: usize = 8;
const MAX_SERVERS: usize = 256;

pub(super) struct ListedServer {
    pub(super) member: Member,
    pub(super) config: Config,
    pub(super) target: Target,
}

/// `config` is what each would have if it were the only server.
pub(super) fn read(text: &str, config: &Config) -> Result<Vec<ListedServer>, String> {
    let document = Document::parse(text.into(), MAX_DEPTH).map_err(|_| "it is not JSON")?;
    let list = document.get(&["mcpServers"]).or(document.get(&["servers"])).unwrap_or(document.root());
    let mut servers: Vec<ListedServer> = Vec::new();
    for (place, (name, entry)) in list.members().enumerate() {
        let name = name.as_str().unwrap_or_default().into_owned();
        if place == MAX_SERVERS || servers.iter().any(|earlier| earlier.member.name == name) {
            return Err(format!("each name must be new, and there may be {MAX_SERVERS}"));
        }
        let member = Member { prefix: name.clone(), name, grant: place as u32, connect: None };
        servers.push(server(member, entry, config).map_err(|reason| format!("server {}: {reason}", place + 1))?);
    }
    if servers.is_empty() { Err("expected an object with a URL for each name".into()) } else { Ok(servers) }
}

fn server(mut member: Member, entry: Json, config: &Config) -> Result<ListedServer, String> {
    let text = |value: Json| value.as_str().map(String::from).ok_or("expected a string");
    let globs = |list: Json| {
        list.is_array().then(|| list.items().map(text).collect::<Result<Vec<_>, _>>()).ok_or("expected a list")?
    };
    let mut target = Target::parse(&text(entry.get("url").unwrap_or(entry)).map_err(|_| "it needs a `url`")?)?;
    let ToolPolicy { mut allow_tools, mut deny_tools, .. } = config.policy.clone();
    for (key, value) in entry.members() {
        match &*key.as_str().unwrap_or_default() {
            "url" | "type" => {}
            "prefix" => member.prefix = text(value)?,
            "headers" => {
                value.members().try_for_each(|(name, value)| target.add_header(&text(name)?, &text(value)?))?
            }
            "allowTools" if allow_tools.is_some() => {
                return Err("`allowTools` cannot be used beside MCP_BRIDGE_ALLOW_TOOL".into());
            }
            "allowTools" => allow_tools = Some(globs(value)?),
            "denyTools" => deny_tools.extend(globs(value)?),
            // A misspelt guard would lapse in silence.
            _ => return Err("its keys may be url, headers, prefix, allowTools and denyTools".into()),
        }
    }
    let front = Front::Http(Http { links: true, ..Http::for_edge() });
    let config = Config {
        front,
        policy: ToolPolicy { allow_tools, deny_tools, pin_tools: None },
        merge: None,
        ..config.clone()
    };
    Ok(ListedServer { member, config, target })
}
