//! The configuration that the host passes in, and its defaults. docs/cores.md lists the keys.

use std::time::Duration;

use mcp_bridge_common::defaults;

use crate::intercept::{Setting, ToolRules};
use crate::json::{Document, Json};
use crate::machine::Level;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FrontKind {
    Stdio,
    Http,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BackKind {
    Process,
    Remote,
    /// The interceptors answer everything.
    None,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transport {
    HttpFirst,
    SseFirst,
    HttpOnly,
    SseOnly,
    Ndjson,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Era {
    Legacy,
    Modern,
    /// Serves both at once.
    Dual,
}

pub(crate) struct Config {
    pub(crate) front: FrontKind,
    pub(crate) back: BackKind,
    /// Whether a process's bytes pass as they are, and not as MCP.
    pub(crate) transparent: bool,
    pub(crate) log_level: Option<Level>,
    pub(crate) server_era: Option<Era>,
    pub(crate) lenient_json: bool,

    pub(crate) interceptors: Vec<Setting>,
    pub(crate) seed: Option<u64>,
    pub(crate) tool_rules: ToolRules,
    /// The grant behind which tools are pinned.
    pin_tools: Option<u32>,
    /// The grant that takes reports of the server's state.
    pub(crate) status_grant: Option<u32>,

    pub(crate) transport: Transport,
    pub(crate) ndjson_method: &'static str,
    pub(crate) exit_on_error: bool,
    pub(crate) retry_for: Duration,
    pub(crate) ping_interval: Option<Duration>,
    pub(crate) keeps_cookies: bool,

    pub(crate) path: String,
    pub(crate) sse_path: String,
    pub(crate) message_path: String,
    /// What stands before `message_path` for clients, where a proxy stands between.
    pub(crate) base_url: Option<String>,
    pub(crate) stateless: bool,
    pub(crate) isolate: bool,
    /// Whether the core lives for one request, and others serve the rest of its session.
    pub(crate) is_replica: bool,
    pub(crate) metrics: bool,
    pub(crate) keep_alive: Duration,

    pub(crate) max_memory: usize,
    pub(crate) max_message: usize,
    pub(crate) max_depth: usize,
    pub(crate) max_in_flight: usize,
    pub(crate) max_sessions: usize,
    pub(crate) max_subscriptions: usize,
    pub(crate) max_parked: usize,
    pub(crate) resume_buffer: usize,

    pub(crate) timeout: Option<Duration>,
    pub(crate) hang_timeout: Option<Duration>,
    pub(crate) init_timeout: Duration,
    pub(crate) session_timeout: Duration,
    pub(crate) question_timeout: Duration,
    pub(crate) turn_timeout: Duration,
    pub(crate) park_timeout: Duration,
    pub(crate) cancel_grace: Duration,
    pub(crate) drain_timeout: Duration,
}

impl Config {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let document =
            Document::parse(text.into(), 64).map_err(|(error, _)| format!("the configuration has {error}"))?;
        let keys = Keys(&document);
        let back = keys
            .choice("back", [("remote", BackKind::Remote), ("process", BackKind::Process), ("none", BackKind::None)])?;
        let isolate = keys.choice("isolate", [("none", false), ("session", true)])?;
        let config = Self {
            front: keys.choice("front", [("stdio", FrontKind::Stdio), ("http", FrontKind::Http)])?,
            back,
            transparent: keys.flag("transparent"),
            log_level: keys.choice(
                "logLevel",
                [
                    ("info", Some(Level::Info)),
                    ("debug", Some(Level::Debug)),
                    ("warn", Some(Level::Warn)),
                    ("error", Some(Level::Error)),
                    ("none", None),
                ],
            )?,
            server_era: keys
                .choice("serverEra", [("auto", None), ("legacy", Some(Era::Legacy)), ("modern", Some(Era::Modern))])?,

            lenient_json: keys.flag("lenientJson"),

            interceptors: keys.interceptors(back)?,
            seed: keys.read("seed", None, |seed| seed.as_str()?.parse().ok().map(Some))?,
            tool_rules: ToolRules::new(keys.texts("allowTools")?, keys.texts("denyTools")?.unwrap_or_default())?,

            pin_tools: keys.grant("pinTools")?,
            status_grant: keys.grant("statusGrant")?,

            transport: keys.choice(
                "transport",
                [
                    ("http-first", Transport::HttpFirst),
                    ("sse-first", Transport::SseFirst),
                    ("http-only", Transport::HttpOnly),
                    ("sse-only", Transport::SseOnly),
                    ("ndjson", Transport::Ndjson),
                ],
            )?,
            ndjson_method: keys.choice("method", [("POST", "POST"), ("PUT", "PUT")])?,
            exit_on_error: keys.choice("onError", [("retry", false), ("exit", true)])?,
            retry_for: keys.seconds("retryFor", 8)?,
            ping_interval: Some(keys.seconds("pingInterval", 0)?).filter(|interval| !interval.is_zero()),
            keeps_cookies: !keys.flag("disableCookies"),

            path: keys.path("path", defaults::PATH)?,
            sse_path: keys.path("ssePath", defaults::SSE_PATH)?,
            message_path: keys.path("messagePath", defaults::MESSAGE_PATH)?,
            base_url: keys.read("baseUrl", None, |url| {
                let url = url.as_str().filter(|url| !url.contains(char::is_control))?;
                Some(Some(url.trim_end_matches('/').to_owned()).filter(|url| !url.is_empty()))
            })?,
            stateless: keys.flag("stateless"),
            isolate: isolate || back == BackKind::Remote,
            is_replica: false,
            metrics: keys.flag("metrics"),
            keep_alive: keys.seconds("keepAlive", 15)?,

            max_memory: keys.count("maxMemory", u32::MAX as usize)?,
            max_message: keys.count("maxMessage", defaults::MAX_MESSAGE)?,
            max_depth: keys.count("maxDepth", 512)?,
            max_in_flight: keys.count("maxInFlight", defaults::MAX_IN_FLIGHT)?,
            max_sessions: keys.count("maxSessions", defaults::max_sessions(isolate))?,
            max_subscriptions: keys.count("maxSubscriptions", 1024)?,
            max_parked: keys.count("maxParked", defaults::MAX_IN_FLIGHT)?,
            resume_buffer: keys.count("resumeBuffer", 1 << 20)?,

            timeout: Some(keys.seconds("timeout", 0)?).filter(|timeout| !timeout.is_zero()),
            hang_timeout: Some(keys.seconds("hangTimeout", 30)?).filter(|timeout| !timeout.is_zero()),
            init_timeout: keys.seconds("initTimeout", 120)?,
            session_timeout: keys.seconds("sessionTimeout", 1800)?,
            question_timeout: keys.seconds("questionTimeout", 10)?,
            turn_timeout: keys.seconds("turnTimeout", 60)?,
            park_timeout: keys.seconds("parkTimeout", 600)?,
            cancel_grace: keys.seconds("cancelGrace", 5)?,
            drain_timeout: keys.seconds("drainTimeout", 5)?,
        };
        config.with_policy()
    }

    pub(crate) fn has_policy(&self) -> bool {
        !self.tool_rules.is_empty() || self.pin_tools.is_some()
    }

    /// The policy comes last, and also before whatever stands in for the server.
    fn with_policy(mut self) -> Result<Self, String> {
        if !self.has_policy() {
            return Ok(self);
        }
        if self.transport == Transport::Ndjson {
            return Err("a tool policy cannot hold under the ndjson transport".into());
        }
        let stands_in = |setting: &Setting| matches!(setting, Setting::Mocks { .. } | Setting::Replay { .. });
        if let Some(place) = self.interceptors.iter().position(stands_in) {
            self.interceptors.insert(place, Setting::Policy { is_last: false });
        }
        // Between two checks, so that the pins see nothing unclear from either side.
        self.interceptors.extend(
            self.pin_tools.into_iter().flat_map(|grant| [Setting::Policy { is_last: false }, Setting::Pins { grant }]),
        );
        self.interceptors.push(Setting::Policy { is_last: true });
        Ok(self)
    }

    /// Whether an interceptor may answer in the server's place.
    pub(crate) fn may_answer(&self) -> bool {
        self.interceptors.iter().any(|setting| !matches!(setting, Setting::Trace | Setting::Latency { .. }))
    }

    /// If so, nothing that a peer wrote may go on or be logged except through the chain.
    pub(crate) fn has_plugins(&self) -> bool {
        self.interceptors.iter().any(|setting| matches!(setting, Setting::Plugin { .. }))
    }

    /// How many bytes may wait in one place for a peer that is slow or not yet there.
    pub(crate) fn max_backlog(&self) -> usize {
        self.max_message.saturating_mul(4).max(16 << 20)
    }

    /// The same, where they wait in the core's own memory.
    pub(crate) fn max_waiting(&self) -> usize {
        self.max_backlog().min(self.max_memory / 4)
    }

    /// The bound on `Io::undelivered`, and apart from it on `Io::client_state`.
    pub(crate) fn max_kept(&self) -> usize {
        self.max_memory / 8
    }

    /// Its parts and the whole; for a URL, one for another try; and what interceptors make of it.
    pub(crate) fn copies_of_a_message(&self) -> usize {
        2 + usize::from(self.back == BackKind::Remote) + if self.interceptors.is_empty() { 0 } else { 4 }
    }
}

/// Sums of durations this long cannot overflow a time in microseconds.
const CENTURY_SECONDS: f64 = 3.2e9;

struct Keys<'a>(&'a Document);

impl Keys<'_> {
    fn interceptors(&self, back: BackKind) -> Result<Vec<Setting>, String> {
        let mut settings = Vec::from_iter(self.flag("trace").then_some(Setting::Trace));
        for entry in self.0.get(&["interceptors"]).into_iter().flat_map(Json::items) {
            let entry = Document::trusted(entry.text());
            let keys = Keys(&entry);
            let grant = keys.count("grant", 0)? as u32;
            let rate = |key| keys.read(key, 0.0, |rate| rate.as_f64());
            settings.push(match entry.get(&["kind"]).and_then(Json::as_str).as_deref() {
                Some("latency") => Setting::Latency { min: keys.seconds("min", 0)?, max: keys.seconds("max", 0)? },
                Some("faults") => Setting::Faults { error_rate: rate("errorRate")?, drop_rate: rate("dropRate")? },
                Some("mocks") => Setting::Mocks { grant },
                Some("replay") => Setting::Replay { grant },
                Some("plugin") => Setting::Plugin {
                    grant,
                    name: keys.read("name", String::new(), |name| Some(name.as_str()?.into()))?,
                },
                _ => return Err(format!("the configuration has an unknown interceptor: {}", entry.text())),
            });
            settings.extend(keys.flag("blockUnmocked").then_some(Setting::Block));
        }
        settings.extend((back == BackKind::None).then_some(Setting::Block));
        Ok(settings)
    }

    /// The first choice is the default.
    fn choice<T: Copy, const N: usize>(&self, key: &str, choices: [(&str, T); N]) -> Result<T, String> {
        let pick = |value: Json| choices.iter().find(|(name, _)| value.is(name)).map(|(_, choice)| *choice);
        self.read(key, choices[0].1, pick)
    }

    fn flag(&self, key: &str) -> bool {
        self.0.get(&[key]).is_some_and(Json::is_true)
    }

    fn grant(&self, key: &str) -> Result<Option<u32>, String> {
        self.read(key, None, |grant| grant.text().parse().ok().map(Some))
    }

    fn texts(&self, key: &str) -> Result<Option<Vec<String>>, String> {
        let texts = |list: Json| list.items().map(|item| item.as_str().map(String::from)).collect::<Option<_>>();
        self.read(key, None, |list| texts(list).filter(|_| list.is_array()).map(Some))
    }

    fn path(&self, key: &str, default: &str) -> Result<String, String> {
        self.read(key, default.to_owned(), |value| Some(format!("/{}", value.as_str()?.trim_matches('/'))))
    }

    fn count(&self, key: &str, default: usize) -> Result<usize, String> {
        self.read(key, default, |value| Some(value.as_f64().filter(|count| *count >= 0.0)? as usize))
    }

    fn seconds(&self, key: &str, default: u64) -> Result<Duration, String> {
        let duration = |value: Json| Duration::try_from_secs_f64(value.as_f64()?.min(CENTURY_SECONDS)).ok();
        self.read(key, Duration::from_secs(default), duration)
    }

    fn read<T>(&self, key: &str, default: T, convert: impl Fn(Json) -> Option<T>) -> Result<T, String> {
        match self.0.get(&[key]).filter(|value| !value.is_null()) {
            Some(value) => {
                convert(value).ok_or_else(|| format!("the configuration's {key} cannot be {}", value.text()))
            }
            None => Ok(default),
        }
    }
}
