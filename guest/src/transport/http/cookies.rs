//! The cookies of one session, by which a load balancer keeps it on its node.
//!
//! Requests reach one origin only, and all are for one endpoint, so `Domain` and `Path` decide nothing.

use std::time::{Duration, UNIX_EPOCH};

use crate::io::{Headers, Instant};

/// Of the whole header. Servers refuse much more.
const MAX_BYTES: usize = 6 * 1024;

#[derive(Default)]
pub(super) struct Jar {
    /// The oldest first.
    cookies: Vec<Cookie>,
    /// Counts sessions. A late reply in the last one must not send this one to another node.
    epoch: u64,
}

struct Cookie {
    name: String,
    value: String,
    expires: Option<Instant>,
}

impl Jar {
    pub(super) fn epoch(&self) -> u64 {
        self.epoch
    }

    pub(super) fn clear(&mut self) {
        *self = Self { cookies: Vec::new(), epoch: self.epoch + 1 };
    }

    /// Takes the cookies in the reply to a request that was sent in `epoch`.
    pub(super) fn store(&mut self, now: Instant, epoch: u64, reply: &Headers) {
        if epoch == self.epoch {
            reply.iter().filter(|(name, _)| name == "set-cookie").for_each(|(_, field)| self.set(now, field));
        }
    }

    /// Takes back what `header` gave.
    pub(super) fn restore(&mut self, now: Instant, header: &str) {
        header.split(';').for_each(|pair| self.set(now, pair));
    }

    pub(super) fn header(&self, now: Instant) -> Option<String> {
        let live = self.cookies.iter().filter(|cookie| cookie.is_live(now));
        let pairs: Vec<String> = live.map(|Cookie { name, value, .. }| format!("{name}={value}")).collect();
        (!pairs.is_empty()).then(|| pairs.join("; "))
    }

    fn set(&mut self, now: Instant, field: &str) {
        let Some(cookie) = Cookie::parse(now, field).filter(|cookie| cookie.len() <= MAX_BYTES) else { return };
        self.cookies.retain(|old| old.name != cookie.name && old.is_live(now));
        self.cookies.extend(cookie.is_live(now).then_some(cookie));
        while self.cookies.iter().map(Cookie::len).sum::<usize>() > MAX_BYTES {
            self.cookies.remove(0);
        }
    }
}

impl Cookie {
    fn parse(now: Instant, field: &str) -> Option<Self> {
        let (pair, attributes) = field.split_once(';').unwrap_or((field, ""));
        let is_printable = pair.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        let (name, value) = pair.split_once('=').filter(|(name, _)| is_printable && !name.trim_ascii().is_empty())?;
        let attribute = |wanted: &str| {
            let mut pairs = attributes.rsplit(';').filter_map(|attribute| attribute.split_once('='));
            pairs.find(|(name, _)| name.trim_ascii().eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim_ascii())
        };
        let max_age = attribute("max-age").and_then(|seconds| seconds.parse::<i64>().ok());
        let by_age = max_age.map(|seconds| now.saturating_add(Duration::from_secs(seconds.max(0) as u64)));
        let expires = by_age.or_else(|| date(attribute("expires")?));
        Some(Self { name: name.trim_ascii().into(), value: value.trim_ascii().into(), expires })
    }

    fn is_live(&self, now: Instant) -> bool {
        self.expires.is_none_or(|expires| expires > now)
    }

    fn len(&self) -> usize {
        self.name.len() + self.value.len() + "=; ".len()
    }
}

/// Cookies also have dates such as `Thu, 01-Jan-1970 00:00:01 GMT`.
fn date(text: &str) -> Option<Instant> {
    let parsed = httpdate::parse_http_date(text).or_else(|_| httpdate::parse_http_date(&text.replace('-', " ")));
    parsed.ok()?.duration_since(UNIX_EPOCH).ok()
}
