//! The edge's settings, from environment variables. No error repeats a value, since the client reads it.

use std::collections::BTreeMap;

use mcp_bridge_common::units;
use mcp_bridge_gate::{Rules, normalize_origin};

use super::target::Target;
use crate::config::Config;
use crate::front::Sealer;
use crate::io::Headers;
use crate::json::{self, Document, quote};

const PREFIX: &str = "MCP_BRIDGE_";
const SHORTEST_SECRET: usize = 32;
/// A sealed id cannot be renewed, so its time is counted from its start. A client waits for each retry.
const DEFAULTS: [(&str, &str); 2] = [("sessionTimeout", "86400"), ("retryFor", "1")];

type Parse = fn(&str) -> Result<String, String>;

/// The variables that only fill a key of the core's configuration, with what makes JSON of them.
const PLAIN: [(&str, &str, Parse); 13] = [
    ("TIMEOUT", "timeout", duration),
    ("MCP_BRIDGE_TIMEOUT", "timeout", duration),
    ("MCP_BRIDGE_INIT_TIMEOUT", "initTimeout", period),
    ("MCP_BRIDGE_SESSION_TIMEOUT", "sessionTimeout", period),
    ("MCP_BRIDGE_KEEP_ALIVE", "keepAlive", period),
    ("MCP_BRIDGE_RETRY_FOR", "retryFor", duration),
    ("MCP_BRIDGE_MAX_MESSAGE", "maxMessage", |text| units::size(text).map(|bytes| bytes.min(1 << 30).to_string())),
    ("MCP_BRIDGE_DISABLE_COOKIES", "disableCookies", |text| units::switch(text).map(|is_on| is_on.to_string())),
    ("MCP_BRIDGE_PATH", "path", |text| Ok(quote(text))),
    ("MCP_BRIDGE_SERVER_ERA", "serverEra", |text| choice(text, &["auto", "legacy", "modern"])),
    ("MCP_BRIDGE_LOG_LEVEL", "logLevel", level),
    ("MCP_BRIDGE_ALLOW_TOOL", "allowTools", globs),
    ("MCP_BRIDGE_DENY_TOOL", "denyTools", globs),
];

pub(super) struct Settings {
    pub(super) config: Config,
    pub(super) door: Option<Door>,
    pub(super) target: Target,
    pub(super) sealer: Sealer,
}

pub(super) struct Door {
    pub(super) rules: Rules,
    pub(super) health_paths: Vec<String>,
}

/// Those that have not been read yet.
struct Variables<'a>(BTreeMap<&'a str, &'a str>);

impl Settings {
    pub(super) fn read(environment: &[(String, String)]) -> Result<Self, String> {
        let mut variables = Variables(environment.iter().map(|(name, value)| (&**name, value.trim())).collect());
        // Our own host passes the flags that it was given, and keeps the gate.
        let hosted = variables.take("MCP_BRIDGE_HOST_CONFIG");
        let config = variables.config(hosted.unwrap_or("{}"))?;
        let target = variables.target()?;
        let door = hosted.is_none().then(|| variables.door(&target)).transpose()?;
        let secrets: Vec<String> = variables.list("MCP_BRIDGE_SECRET").map(Into::into).collect();
        if secrets.iter().any(|secret| secret.len() < SHORTEST_SECRET) {
            return Err(invalid("MCP_BRIDGE_SECRET", "each key must have 32 characters or more"));
        }
        // A misspelt guard would lapse in silence.
        let is_ours = |name: &&&str| name.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX));
        if let Some(unknown) = variables.0.keys().find(is_ours) {
            return Err(format!("the variable {unknown} is not one that the edge knows"));
        }
        Ok(Self { config, door, sealer: Sealer { secrets, audience: target.name() }, target })
    }
}

impl<'a> Variables<'a> {
    fn config(&mut self, base: &str) -> Result<Config, String> {
        let mut keys =
            Document::parse(base.into(), 64).map_err(|(error, _)| format!("the configuration has {error}"))?;
        // Other programs read this one too, and know levels that we do not.
        if let Some(Ok(level)) = self.take("LOG_LEVEL").map(level) {
            keys.set(&["logLevel"], &level);
        }
        // As with an empty key, a guard must not lapse because what should have filled it was unset.
        if self.0.get("MCP_BRIDGE_ALLOW_TOOL") == Some(&"") {
            return Err(invalid("MCP_BRIDGE_ALLOW_TOOL", "it is empty"));
        }
        for (name, key, parse) in PLAIN {
            if let Some(text) = self.take(name) {
                keys.set(&[key], &parse(text).map_err(|reason| invalid(name, &reason))?);
            }
        }
        for (key, value) in DEFAULTS {
            if keys.get(&[key]).is_none() {
                keys.set(&[key], value);
            }
        }
        keys.set(&["front"], r#""http""#);
        let mut config = Config::parse(keys.text())?;
        config.is_replica = true;
        Ok(config)
    }

    fn target(&mut self) -> Result<Target, String> {
        let url = self.take("TARGET_URL").or(self.take("URI")).ok_or("the variable TARGET_URL is not set")?;
        let mut target = Target::parse(url).map_err(|reason| invalid("TARGET_URL", reason))?;
        target.headers = self.headers()?;
        target.forwards_auth = self.switch("MCP_BRIDGE_FORWARD_AUTH")?;
        if target.forwards_auth && target.headers.iter().any(|(name, _)| name == "authorization") {
            return Err(invalid("MCP_BRIDGE_FORWARD_AUTH", "the bridge has an Authorization of its own"));
        }
        Ok(target)
    }

    fn headers(&mut self) -> Result<Headers, String> {
        let mut fields = Headers::new();
        let mut add = |variable: &str, name: &str, value: &str| {
            let is_name =
                !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            if !is_name || value.contains(char::is_control) {
                return Err(invalid(variable, "it makes no header such as 'Name: value'"));
            }
            fields.retain(|(earlier, _)| !earlier.eq_ignore_ascii_case(name));
            fields.push((name.to_ascii_lowercase(), value.to_owned()));
            Ok(())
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
        Ok(fields)
    }

    fn door(&mut self, target: &Target) -> Result<Door, String> {
        // A secret store that has lost the key gives an empty one, which must not open the door.
        let key = self.0.remove("MCP_BRIDGE_API_KEY");
        if key == Some("") {
            return Err(invalid("MCP_BRIDGE_API_KEY", "it is empty"));
        }
        if !self.switch("MCP_BRIDGE_NO_AUTH")? && key.is_none() && target.has_credentials() {
            return Err("anyone could use the bridge's credentials for the server; \
                        set MCP_BRIDGE_API_KEY, or confirm with MCP_BRIDGE_NO_AUTH=true"
                .to_owned());
        }
        let hosts: Vec<String> = self.list("MCP_BRIDGE_PUBLIC_HOST").map(Into::into).collect();
        let mut rules = Rules {
            hosts: Some(hosts).filter(|hosts| !hosts.is_empty()),
            api_keys: key.into_iter().map(Into::into).collect(),
            forwards_authorization: target.forwards_auth,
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
        Ok(Door { rules, health_paths: items(health).map(|path| format!("/{}", path.trim_matches('/'))).collect() })
    }

    fn take(&mut self, name: &str) -> Option<&'a str> {
        self.0.remove(name).filter(|value| !value.is_empty())
    }

    fn list(&mut self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        items(self.take(name).unwrap_or_default())
    }

    fn switch(&mut self, name: &str) -> Result<bool, String> {
        self.take(name).map_or(Ok(false), units::switch).map_err(|reason| invalid(name, &reason))
    }
}

fn invalid(name: &str, reason: &str) -> String {
    format!("the variable {name} is invalid: {reason}")
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

fn duration(text: &str) -> Result<String, String> {
    units::duration(text).map(seconds)
}

fn period(text: &str) -> Result<String, String> {
    units::period(text).map(seconds)
}

fn seconds(time: std::time::Duration) -> String {
    format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
}

fn globs(list: &str) -> Result<String, String> {
    Ok(json::array(items(list).map(quote)))
}

fn level(text: &str) -> Result<String, String> {
    choice(text, &["debug", "info", "warn", "error", "none"])
}

fn choice(text: &str, choices: &[&str]) -> Result<String, String> {
    let chosen = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
    chosen.map(|chosen| quote(chosen)).ok_or_else(|| format!("expected one of {}", choices.join(", ")))
}
