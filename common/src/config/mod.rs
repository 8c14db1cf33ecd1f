//! What the host tells a core to do, with the defaults. It crosses as one flat JSON object, whose keys
//! docs/cores.md lists. A released core reads those keys, so none may be renamed.

mod access;
mod back;
mod front;
mod guard;
mod interception;
mod limits;
mod merge;
mod values;

pub use access::Access;
pub use back::{Back, OnError, Remote, Transport, UploadMethod};
pub use front::{Front, Http, Isolation};
pub use guard::Guard;
pub use interception::{Interception, Interceptor, ToolPolicy};
pub use limits::{Limits, Timeouts};
pub use merge::{LINK_CALLER_HEADER, LINK_METHOD, LINK_SESSION_HEADER, Member, Merge};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The place of something that a core may open, in the host's list.
pub type Grant = u32;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Config {
    #[serde(flatten)]
    pub front: Front,
    #[serde(flatten)]
    pub back: Back,
    /// With [`Back::Merge`].
    #[serde(flatten)]
    pub merge: Option<Merge>,
    #[serde(flatten)]
    pub server: Server,
    #[serde(flatten)]
    pub interception: Interception,
    #[serde(flatten)]
    pub policy: ToolPolicy,
    #[serde(flatten)]
    pub access: Access,
    #[serde(flatten)]
    pub limits: Limits,
    #[serde(flatten)]
    pub timeouts: Timeouts,
    #[serde(flatten)]
    pub reporting: Reporting,
}

/// How to treat the server, whatever the back end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Server {
    #[serde(rename = "serverEra")]
    pub era: ServerEra,
    pub lenient_json: bool,
    pub on_error: OnError,
    /// For a process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lazy: Option<Lazy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lazy {
    /// Gives what was stored, and stores each line that it is sent.
    pub catalog: Grant,
    #[serde(with = "values::seconds")]
    pub idle_timeout: std::time::Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServerEra {
    #[default]
    Auto,
    Legacy,
    Modern,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reporting {
    pub log_level: LogLevel,
    /// Takes reports of the server's state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_grant: Option<Grant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reports: Option<Reports>,
}

/// What the host wants to hear of, beyond the tools and prompts that the server lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reports {
    pub grant: Grant,
    pub requests: bool,
    pub arguments: bool,
    /// Whether the host may order calls to be refused, for want of an audit.
    pub audit: bool,
    /// With spans, the share of new traces that are sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_rate: Option<f64>,
    pub stderr: bool,
    /// Whether to ask the server for its lists, where no client has.
    pub asks: bool,
}

/// From the quietest up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    None,
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

/// The keys that choose a variant, and so decide which others are read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Variants {
    front: front::Kind,
    back: back::Kind,
    transparent: bool,
}

impl Config {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key is a string")
    }

    /// Ignores unknown keys, and takes `null` as absent.
    pub fn from_json(text: &str) -> Result<Self, String> {
        let mut keys: Map<String, Value> =
            serde_json::from_str(text).map_err(|error| format!("the configuration is no JSON object: {error}"))?;
        keys.retain(|_, value| !value.is_null());
        let Variants { front, back, transparent } = read(&keys)?;
        Ok(Self {
            front: match front {
                front::Kind::Stdio => Front::Stdio { transparent },
                front::Kind::Http => Front::Http(read(&keys)?),
            },
            merge: matches!(back, back::Kind::Merge).then(|| read(&keys)).transpose()?,
            back: match back {
                back::Kind::Remote => Back::Remote(read(&keys)?),
                back::Kind::Process => Back::Process,
                back::Kind::Merge => Back::Merge,
                back::Kind::None => Back::None,
            },
            server: read(&keys)?,
            interception: read(&keys)?,
            policy: read(&keys)?,
            access: read(&keys)?,
            limits: read(&keys)?,
            timeouts: read(&keys)?,
            reporting: read(&keys)?,
        })
    }

    pub fn http(&self) -> Option<&Http> {
        if let Front::Http(http) = &self.front { Some(http) } else { None }
    }

    /// Whether each session has a connection to the server of its own. With a URL it always has.
    pub fn isolates_sessions(&self) -> bool {
        self.http().is_some_and(|http| http.isolate == Isolation::Session || matches!(self.back, Back::Remote(_)))
    }

    pub fn isolates_callers(&self) -> bool {
        self.http().is_some_and(|http| http.isolate == Isolation::Caller)
    }

    /// What must not lapse in silence under a core that ignores its keys.
    pub fn guards(&self) -> Vec<Guard> {
        let blocks = |interceptor: &Interceptor| matches!(interceptor, Interceptor::Mocks { block_unmocked: true, .. });
        let is_asked_for = |guard: &Guard| match guard {
            Guard::ToolRules => self.policy.has_rules(),
            Guard::ToolPins => self.policy.pin_tools.is_some(),
            Guard::Plugins => self.interception.has_plugins(),
            Guard::BlockUnmocked => self.interception.interceptors.iter().any(blocks),
            Guard::Isolation => self.http().is_some_and(|http| http.isolate == Isolation::Session),
            Guard::Audit => self.reporting.reports.is_some_and(|reports| reports.audit),
            Guard::Roles => self.access.roles,
            Guard::CallerIsolation => self.isolates_callers(),
            Guard::Merge => self.back == Back::Merge,
        };
        Guard::ALL.into_iter().filter(is_asked_for).collect()
    }
}

/// For what else crosses as JSON. It goes by way of `Value`, so that the core holds one parser.
pub fn from_json<T: DeserializeOwned>(text: &[u8]) -> Option<T> {
    T::deserialize(&serde_json::from_str::<Value>(str::from_utf8(text).ok()?).ok()?).ok()
}

/// One part of the configuration, from among all the keys. The error names the key at fault.
fn read<T: DeserializeOwned>(keys: &Map<String, Value>) -> Result<T, String> {
    T::deserialize(keys).map_err(|error| {
        let is_wrong = |(key, value): &(&String, &Value)| {
            let mut alone = Map::new();
            alone.insert(String::clone(key), Value::clone(value));
            T::deserialize(&alone).is_err()
        };
        format!("the configuration's {} is invalid: {error}", keys.iter().find(is_wrong).map_or("", |(key, _)| key))
    })
}
