//! The file of `--access`: roles, and who has them.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use mcp_bridge_common::check_tool_glob;
use mcp_bridge_common::rights::Rights;

use super::check_name;
use crate::config::document::{self, LineError, Node, Value};
use crate::config::source::Source;

/// Stands for every caller that has a key or a token.
const EVERYBODY: &str = "*";
const KINDS_OF_CALLER: [&str; 3] = ["sub:", "client:", "api-key:"];
const PERIODS: [(&[&str], u32); 4] = [
    (&["s", "sec", "second"], 1),
    (&["", "m", "min", "minute"], 60),
    (&["h", "hr", "hour"], 3600),
    (&["d", "day"], 86_400),
];

pub(crate) struct Roles {
    roles: Vec<Role>,
    /// Each with the places of its roles.
    callers: HashMap<String, Vec<usize>>,
    groups: HashMap<String, Vec<usize>>,
}

struct Role {
    name: String,
    allow: Vec<Pattern>,
    deny: Vec<Pattern>,
    rate: Option<[u32; 2]>,
    in_flight: Option<u32>,
    sessions: Option<u32>,
    metrics: bool,
    status: bool,
}

pub(crate) struct Pattern {
    pub(crate) text: String,
    pub(crate) role: String,
    pub(crate) line: usize,
    pub(crate) is_denial: bool,
}

/// The roles of one caller, in the order of the file.
pub(crate) struct Grant<'a>(Vec<&'a Role>);

impl Roles {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        document::read(&Source::trusted(path), &mut Vec::new(), |root, _| {
            root.expect_keys(&["version", "roles", "callers", "groups"])?;
            if let Some(version) = root.get("version")?.filter(|version| version.text().ok() != Some("1")) {
                return Err(version.error("only version 1 can be read"));
            }
            let section = |key| root.read(key, Node::fields).map(Option::unwrap_or_default);
            let (mut roles, mut places) = (Vec::new(), HashMap::new());
            for node in root.read("roles", Node::fields)?.ok_or_else(|| root.error("it has no `roles`"))? {
                if places.insert(node.key.to_lowercase(), roles.len()).is_some() {
                    return Err(node.error(format!("there is a role `{}` already", node.key)));
                }
                roles.push(Role::read(node)?);
            }
            let callers = holders(section("callers")?, &places, caller_name)?;
            Ok(Self { callers, groups: holders(section("groups")?, &places, |name| Ok(name.into()))?, roles })
        })
    }

    pub(crate) fn of(&self, caller: &str, groups: &[String]) -> Grant<'_> {
        let names = [caller_name(caller).unwrap_or_default(), EVERYBODY.into()];
        let own = names.iter().filter_map(|name| self.callers.get(name));
        let places = BTreeSet::from_iter(own.chain(groups.iter().filter_map(|group| self.groups.get(group))).flatten());
        Grant(places.into_iter().map(|place| &self.roles[*place]).collect())
    }

    pub(crate) fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.roles.iter().flat_map(|role| role.allow.iter().chain(&role.deny))
    }
}

impl<'a> Grant<'a> {
    /// As with a denial, the strictest limit counts.
    pub(crate) fn rights(&self) -> Rights {
        let (allow, deny) = (self.allowed().map(|it| it.text.clone()), self.denied().map(|it| it.text.clone()));
        Rights {
            allow: allow.collect(),
            deny: deny.collect(),
            rates: self.0.iter().filter_map(|role| role.rate).collect(),
            in_flight: self.0.iter().filter_map(|role| role.in_flight).min(),
            sessions: self.0.iter().filter_map(|role| role.sessions).min(),
        }
    }

    /// In the order of [`Self::rights`], as is the next.
    pub(crate) fn allowed(&self) -> impl Iterator<Item = &'a Pattern> {
        self.0.iter().flat_map(|role| &role.allow)
    }

    pub(crate) fn denied(&self) -> impl Iterator<Item = &'a Pattern> {
        self.0.iter().flat_map(|role| &role.deny)
    }

    pub(crate) fn names(&self) -> Vec<&'a str> {
        self.0.iter().map(|role| role.name.as_str()).collect()
    }

    pub(crate) fn has_metrics(&self) -> bool {
        self.0.iter().any(|role| role.metrics)
    }

    pub(crate) fn has_status(&self) -> bool {
        self.0.iter().any(|role| role.status)
    }
}

impl Role {
    fn read(node: &Node) -> Result<Self, LineError> {
        let empty = Node::new(node.line, Value::Object(Vec::new()));
        let keys = if matches!(node.value, Value::Null) { &empty } else { node };
        keys.expect_keys(&["allow", "deny", "rate", "inFlight", "sessions", "metrics", "status"])?;
        let patterns = |key, is_denial| {
            let pattern =
                |item: &Node| Ok(Pattern { text: pattern(item)?, role: node.key.clone(), line: item.line, is_denial });
            keys.get(key)?.map_or(&[][..], one_or_many).iter().map(pattern).collect::<Result<Vec<_>, LineError>>()
        };
        Ok(Self {
            name: node.key.clone(),
            allow: patterns("allow", false)?,
            deny: patterns("deny", true)?,
            rate: keys.read("rate", rate)?,
            in_flight: keys.read("inFlight", |count| count.count(1))?,
            sessions: keys.read("sessions", |count| count.count(1))?,
            metrics: keys.read("metrics", Node::flag)?.unwrap_or_default(),
            status: keys.read("status", Node::flag)?.unwrap_or_default(),
        })
    }
}

fn holders(
    nodes: &[Node],
    places: &HashMap<String, usize>,
    name_of: fn(&str) -> Result<String, String>,
) -> Result<HashMap<String, Vec<usize>>, LineError> {
    let place = |role: &Node| {
        let name = role.text()?.trim();
        places.get(&name.to_lowercase()).copied().ok_or_else(|| role.error(format!("there is no role `{name}`")))
    };
    let mut holders = HashMap::new();
    for node in nodes {
        let roles = one_or_many(node).iter().map(place).collect::<Result<_, _>>()?;
        if holders.insert(name_of(node.key.trim()).map_err(|cause| node.error(cause))?, roles).is_some() {
            return Err(node.error(format!("`{}` is here twice", node.key)));
        }
    }
    Ok(holders)
}

/// A key's name has no case. An issuer's name for somebody has.
fn caller_name(name: &str) -> Result<String, String> {
    let kind =
        KINDS_OF_CALLER.into_iter().find(|kind| name.get(..kind.len()).is_some_and(|it| it.eq_ignore_ascii_case(kind)));
    match kind {
        Some(kind) => Ok(format!("{kind}{}", &name[kind.len()..])),
        None if name == EVERYBODY || check_name(name).is_ok() => Ok(name.to_lowercase()),
        None => Err(format!("`{name}` is not a key's name, sub:VALUE, client:VALUE, api-key:NUMBER or *")),
    }
}

fn one_or_many(node: &Node) -> &[Node] {
    match &node.value {
        Value::List(items) => items,
        Value::Null => &[],
        _ => std::slice::from_ref(node),
    }
}

fn pattern(node: &Node) -> Result<String, LineError> {
    let text = node.text()?.trim();
    check_tool_glob(text).map_err(|cause| node.error(cause))?;
    match text.split_once('/') {
        None if text.contains("__") => Err(node
            .error(format!("a pattern is SERVER/NAME, and not a merged name: write {}", text.replacen("__", "/", 1)))),
        None if text != "*" => Err(node.error(format!("a pattern is SERVER/NAME: write {text}/* or */{text}"))),
        Some((server, name)) if [server, name].iter().any(|part| part.is_empty() || part.trim() != *part) => {
            Err(node.error(format!("a pattern is SERVER/NAME, with no spaces around the slash, and `{text}` is not")))
        }
        _ => Ok(text.into()),
    }
}

fn rate(node: &Node) -> Result<[u32; 2], LineError> {
    let text = node.text()?.to_lowercase();
    let (calls, unit) = text.split_once('/').unwrap_or((&text, ""));
    let seconds = PERIODS.iter().find(|(names, _)| names.contains(&unit.trim())).map(|(_, seconds)| *seconds);
    let rate = calls.trim().parse().ok().filter(|calls| *calls > 0).zip(seconds);
    rate.map(Into::into).ok_or_else(|| node.must_be("such as 60/min, with s, min, hour or day"))
}
