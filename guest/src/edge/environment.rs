//! The edge's settings, from environment variables. No error repeats a value, since the client reads it.

use crate::map::Map;
use mcp_bridge_common::config::{Back, Config, Front, Http, LogLevel, Merge, Remote, Server, ServerEra};
use mcp_bridge_common::rights::ExportedKey;
use mcp_bridge_common::{config, units};
use mcp_bridge_gate::{MEMO_VARIABLE, RIGHTS_VARIABLE, Rules, normalize_origin};

use super::memo::Memo;
use super::seal::Sealer;
use super::server_list;
use super::target::Target;

const PREFIX: &str = "MCP_BRIDGE_";
const SHORTEST_SECRET: usize = 32;
/// A 32-bit core cannot hold much more, with room to edit it.
const LARGEST_MESSAGE: usize = 1 << 30;

pub(super) type NamedConfig = (String, Config);

pub(super) struct Environment {
    pub(super) config: Config,
    /// None where our host keeps the gate.
    pub(super) gate: Option<GateSettings>,
    /// One, or else those that are merged.
    pub(super) targets: Vec<Target>,
    /// The name and the configuration of each that is merged.
    pub(super) members: Vec<NamedConfig>,
    pub(super) sealer: Sealer,
    pub(super) memo: Memo,
}

pub(super) struct GateSettings {
    pub(super) rules: Rules,
    pub(super) health_paths: Vec<String>,
    pub(super) named_keys: Vec<ExportedKey>,
}

/// Those that have not been read yet.
struct Variables<'a>(Map<&'a str, &'a str>);

impl Environment {
    pub(super) fn read(environment: &[(String, String)]) -> Result<Self, String> {
        let mut variables = Variables(environment.iter().map(|(name, value)| (&**name, value.trim())).collect());
        // Our own host passes the flags that it was given, and keeps the gate.
        let hosted = variables.take("MCP_BRIDGE_HOST_CONFIG");
        let mut config = variables.config(hosted)?;
        let (members, targets) = match variables.take("TARGET_SERVERS") {
            Some(list) => variables.merge(list, &mut config)?,
            None => (Vec::new(), vec![variables.target()?]),
        };
        let gate = hosted.is_none().then(|| variables.gate(&targets)).transpose()?;
        config.access.roles |= gate.as_ref().is_some_and(|gate| gate.rules.has_named_keys);
        let rights = hosted.and_then(|_| variables.take(RIGHTS_VARIABLE));
        config.access.rights = rights.and_then(|rights| config::from_json(rights.as_bytes()));
        let secrets: Vec<String> = variables.list("MCP_BRIDGE_SECRET").map(Into::into).collect();
        if secrets.iter().any(|secret| secret.len() < SHORTEST_SECRET) {
            return Err(invalid("MCP_BRIDGE_SECRET", "each key must have 32 characters or more"));
        }
        let memo = Memo::new(variables.0.remove(MEMO_VARIABLE).filter(|_| members.is_empty()));
        // A misspelt guard would lapse in silence.
        let is_ours = |name: &&&str| name.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX));
        if let Some(unknown) = variables.0.keys().find(is_ours) {
            return Err(format!("the variable {unknown} is not one that the edge knows"));
        }
        // A session of the merger holds nothing of its members', and so outlasts a change of the list.
        let audience = if members.is_empty() { targets[0].name() } else { "merged".into() };
        Ok(Self { config, gate, memo, sealer: Sealer { secrets, audience }, targets, members })
    }
}

impl<'a> Variables<'a> {
    fn config(&mut self, hosted: Option<&str>) -> Result<Config, String> {
        let mut config = hosted.map(Config::from_json).transpose()?.unwrap_or_default();
        let (mut http, mut remote) = match (config.front, config.back) {
            (Front::Http(http), Back::Remote(remote)) => (http, remote),
            _ => (Http::for_edge(), Remote::for_edge()),
        };
        // Other programs read this one too, and know levels that we do not.
        _ = self.set("LOG_LEVEL", &mut config.reporting.log_level, level);
        // As with an empty key, a guard must not lapse because what should have filled it was unset.
        if self.0.get("MCP_BRIDGE_ALLOW_TOOL") == Some(&"") {
            return Err(invalid("MCP_BRIDGE_ALLOW_TOOL", "it is empty"));
        }
        for name in ["TIMEOUT", "MCP_BRIDGE_TIMEOUT"] {
            self.set(name, &mut config.timeouts.call, |text| {
                Ok(Some(units::duration(text)?).filter(|it| !it.is_zero()))
            })?;
        }
        self.set("MCP_BRIDGE_INIT_TIMEOUT", &mut config.timeouts.init, units::period)?;
        self.set("MCP_BRIDGE_SESSION_TIMEOUT", &mut http.session_timeout, units::period)?;
        self.set("MCP_BRIDGE_KEEP_ALIVE", &mut http.keep_alive, units::period)?;
        self.set("MCP_BRIDGE_RETRY_FOR", &mut remote.retry_for, units::duration)?;
        self.set("MCP_BRIDGE_MAX_MESSAGE", &mut config.limits.max_message, |text| {
            Ok(units::size(text)?.min(LARGEST_MESSAGE))
        })?;
        self.set("MCP_BRIDGE_DISABLE_COOKIES", &mut remote.disable_cookies, units::switch)?;
        self.set("MCP_BRIDGE_PATH", &mut http.path, |text| Ok(path(text)))?;
        self.set("MCP_BRIDGE_SERVER_ERA", &mut config.server.era, era)?;
        self.set("MCP_BRIDGE_LOG_LEVEL", &mut config.reporting.log_level, level)?;
        self.set("MCP_BRIDGE_ALLOW_TOOL", &mut config.policy.allow_tools, |list| Ok(Some(globs(list))))?;
        self.set("MCP_BRIDGE_DENY_TOOL", &mut config.policy.deny_tools, |list| Ok(globs(list)))?;
        // A replica does not live long enough to keep a session alive.
        remote.ping_interval = None;
        Ok(Config { front: Front::Http(http), back: Back::Remote(remote), ..config })
    }

    /// Makes `config` the merger's.
    fn merge(&mut self, list: &str, config: &mut Config) -> Result<(Vec<NamedConfig>, Vec<Target>), String> {
        if self.switch("MCP_BRIDGE_FORWARD_AUTH")? {
            return Err(invalid("MCP_BRIDGE_FORWARD_AUTH", "a client's credentials would go to every server"));
        }
        let servers = server_list::read(list, config).map_err(|reason| invalid("TARGET_SERVERS", &reason))?;
        let members = servers.iter().map(|server| server.member.clone()).collect();
        let mut merge = Merge { members, search: self.switch("MCP_BRIDGE_SEARCH")?, ..Merge::default() };
        self.set("MCP_BRIDGE_MAX_NAME_LENGTH", &mut merge.max_name_length, units::size)?;
        (config.back, config.merge) = (Back::Merge, Some(merge));
        (config.policy, config.timeouts.call) = Default::default();
        // No replica outlives a request, so none could hold a client's sessions with the members.
        config.server = Server { era: ServerEra::Modern, ..Server::default() };
        Ok(servers.into_iter().map(|server| ((server.member.name, server.config), server.target)).unzip())
    }

    fn target(&mut self) -> Result<Target, String> {
        let url = self.take("TARGET_URL").or(self.take("URI")).ok_or("the variable TARGET_URL is not set")?;
        let mut target = Target::parse(url).map_err(|reason| invalid("TARGET_URL", reason))?;
        self.add_headers(&mut target)?;
        target.forwards_auth = self.switch("MCP_BRIDGE_FORWARD_AUTH")?;
        if target.forwards_auth && target.headers.iter().any(|(name, _)| name == "authorization") {
            return Err(invalid(
                "MCP_BRIDGE_FORWARD_AUTH",
                "the bridge is also set to send an Authorization header of its own",
            ));
        }
        Ok(target)
    }

    fn add_headers(&mut self, target: &mut Target) -> Result<(), String> {
        let mut add = |variable: &str, name: &str, value: &str| {
            target.add_header(name, value).map_err(|it| invalid(variable, it))
        };
        if let Some(token) = self.take("BEARER_TOKEN") {
            add("BEARER_TOKEN", "authorization", &format!("Bearer {token}"))?;
        }
        for variable in ["AUTH", "MCP_BRIDGE_AUTH"] {
            self.take(variable).map_or(Ok(()), |value| add(variable, "authorization", value))?;
        }
        for line in self.take("MCP_BRIDGE_HEADER").unwrap_or_default().lines().filter(|line| !line.trim().is_empty()) {
            let (name, value) = line.split_once(':').unwrap_or_default();
            add("MCP_BRIDGE_HEADER", name.trim(), value.trim())?;
        }
        Ok(())
    }

    fn gate(&mut self, targets: &[Target]) -> Result<GateSettings, String> {
        // A secret store that has lost the key gives an empty one, which must not leave the endpoint open.
        let key = self.0.remove("MCP_BRIDGE_API_KEY");
        if key == Some("") {
            return Err(invalid("MCP_BRIDGE_API_KEY", "it is empty"));
        }
        let named_keys = self.0.remove("MCP_BRIDGE_CALLERS").map(|text| {
            config::from_json(text.as_bytes())
                .ok_or_else(|| invalid("MCP_BRIDGE_CALLERS", "it is not what `access export` prints"))
        });
        let named_keys = named_keys.transpose()?;
        if !self.switch("MCP_BRIDGE_NO_AUTH")?
            && key.is_none()
            && named_keys.is_none()
            && targets.iter().any(Target::has_credentials)
        {
            return Err("anyone could use the bridge's credentials for the server; \
                        set MCP_BRIDGE_API_KEY, or confirm with MCP_BRIDGE_NO_AUTH=true"
                .to_owned());
        }
        let hosts: Vec<String> = self.list("MCP_BRIDGE_PUBLIC_HOST").map(Into::into).collect();
        let mut rules = Rules {
            hosts: Some(hosts).filter(|hosts| !hosts.is_empty()),
            api_keys: key.into_iter().map(Into::into).collect(),
            has_named_keys: named_keys.is_some(),
            forwards_authorization: targets[0].forwards_auth,
            ..Rules::default()
        };
        for name in ["MCP_BRIDGE_CORS", "MCP_BRIDGE_ALLOW_ORIGIN"] {
            for text in self.list(name) {
                match normalize_origin(text) {
                    Some(origin) => rules.origins.push(origin),
                    None if text == "*" => rules.allows_any_origin = true,
                    None => return Err(invalid(name, "expected * or origins such as https://app.example.com")),
                }
            }
        }
        let health = self.take("MCP_BRIDGE_HEALTH").unwrap_or("/health");
        Ok(GateSettings {
            rules,
            health_paths: items(health).map(path).collect(),
            named_keys: named_keys.unwrap_or_default(),
        })
    }

    /// Leaves the setting as it is unless the variable has a value.
    fn set<T>(&mut self, name: &str, setting: &mut T, parse: fn(&str) -> Result<T, String>) -> Result<(), String> {
        if let Some(text) = self.take(name) {
            *setting = parse(text).map_err(|reason| invalid(name, &reason))?;
        }
        Ok(())
    }

    // Each of its many calls would get a copy, as would those of `switch` and `invalid`.
    #[inline(never)]
    fn take(&mut self, name: &str) -> Option<&'a str> {
        self.0.remove(name).filter(|value| !value.is_empty())
    }

    fn list(&mut self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        items(self.take(name).unwrap_or_default())
    }

    #[inline(never)]
    fn switch(&mut self, name: &str) -> Result<bool, String> {
        self.take(name).map_or(Ok(false), units::switch).map_err(|reason| invalid(name, &reason))
    }
}

#[inline(never)]
fn invalid(name: &str, reason: &str) -> String {
    format!("the variable {name} is invalid: {reason}")
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

fn path(text: &str) -> String {
    format!("/{}", text.trim_matches('/'))
}

fn globs(list: &str) -> Vec<String> {
    items(list).map(Into::into).collect()
}

fn era(text: &str) -> Result<ServerEra, String> {
    choice(text, &[("auto", ServerEra::Auto), ("legacy", ServerEra::Legacy), ("modern", ServerEra::Modern)])
}

fn level(text: &str) -> Result<LogLevel, String> {
    use LogLevel::{Debug, Error, Info, None, Warn};

    choice(text, &[("debug", Debug), ("info", Info), ("warn", Warn), ("error", Error), ("none", None)])
}

fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, choice)| *choice);
    chosen
        .ok_or_else(|| format!("expected one of {}", Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(", ")))
}
