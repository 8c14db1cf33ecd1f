//! The chain that a configuration asks for.

use std::rc::Rc;
use std::time::Duration;

use mcp_bridge_common::config::{Back, Config, Front, Grant, Interceptor, Limits, Remote, Transport};

use super::policy::Rules;

pub(crate) struct Settings {
    pub(super) links: Vec<Link>,
    pub(super) seed: Option<u64>,
    pub(super) rules: Rc<Rules>,
    pub(super) limits: Limits,
    /// Behind an HTTP front the ids on the wire are ours, and no mock could know them.
    pub(super) has_own_ids: bool,
    /// Whether a server's stray text would reach the client, and not the log.
    pub(super) is_transparent: bool,
}

/// One interceptor of the chain.
pub(super) enum Link {
    Trace,
    Latency { min: Duration, max: Duration },
    Faults { error_rate: f64, drop_rate: f64 },
    Mocks { grant: Grant },
    Block,
    Replay { grant: Grant },
    Policy { is_last: bool },
    Pins { grant: Grant },
    Plugin { grant: Grant, name: String },
}

impl Settings {
    pub(crate) fn new(config: &Config) -> Result<Self, String> {
        let is_ndjson = matches!(config.back, Back::Remote(Remote { transport: Transport::Ndjson, .. }));
        if is_ndjson && !config.policy.is_empty() {
            return Err("a tool policy cannot be enforced under the ndjson transport".into());
        }
        Ok(Self {
            links: links(config),
            seed: config.interception.seed,
            rules: Rc::new(Rules::new(&config.policy)?),
            limits: config.limits,
            has_own_ids: config.http().is_some(),
            is_transparent: config.front == Front::Stdio { transparent: true },
        })
    }

    /// Whether an interceptor may answer in the server's place.
    pub(crate) fn may_answer(&self) -> bool {
        self.links.iter().any(|link| !matches!(link, Link::Trace | Link::Latency { .. }))
    }
}

pub(crate) fn is_used(config: &Config) -> bool {
    !links(config).is_empty()
}

fn links(config: &Config) -> Vec<Link> {
    let mut links = Vec::from_iter(config.interception.trace.then_some(Link::Trace));
    for interceptor in &config.interception.interceptors {
        links.push(match *interceptor {
            Interceptor::Latency { min, max } => Link::Latency { min, max },
            Interceptor::Faults { error_rate, drop_rate } => Link::Faults { error_rate, drop_rate },
            Interceptor::Mocks { grant, .. } => Link::Mocks { grant },
            Interceptor::Replay { grant } => Link::Replay { grant },
            Interceptor::Plugin { grant, ref name } => Link::Plugin { grant, name: name.clone() },
        });
        links.extend(matches!(interceptor, Interceptor::Mocks { block_unmocked: true, .. }).then_some(Link::Block));
    }
    links.extend((config.back == Back::None).then_some(Link::Block));
    if config.policy.is_empty() {
        return links;
    }
    // The policy comes last, and also before whatever stands in for the server.
    if let Some(place) = links.iter().position(|link| matches!(link, Link::Mocks { .. } | Link::Replay { .. })) {
        links.insert(place, Link::Policy { is_last: false });
    }
    // Between two checks, so that the pins see nothing unclear from either side.
    if let Some(grant) = config.policy.pin_tools {
        links.extend([Link::Policy { is_last: false }, Link::Pins { grant }]);
    }
    links.push(Link::Policy { is_last: true });
    links
}
