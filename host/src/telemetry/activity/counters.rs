//! Counts and durations of requests. A label takes only a name that its server has listed, so no client can add one.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::report::{Outcome, Request};

/// In seconds. From 0.01 on they are those that OpenTelemetry's conventions for MCP advise.
pub(crate) const BOUNDS: [f64; 16] =
    [0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
/// A core asks for the list along with the first call, and either answer may come first.
pub(super) const WAIT_FOR_LIST: Duration = Duration::from_millis(500);
const MAX_PENDING: usize = 256;
/// Against a core that is not ours, and for a server that makes up error codes.
const MAX_SERIES: usize = 100_000;
const MAX_CODES: usize = 32;
const UNLISTED: &str = "(unlisted)";

#[derive(Clone, Default)]
pub(crate) struct Counters {
    /// By server, and then by tool or prompt. Either may be empty.
    pub(crate) servers: BTreeMap<String, BTreeMap<String, Vec<Series>>>,
    pub(crate) refusals: BTreeMap<String, u64>,
    pending: Vec<(Instant, String, String, Series)>,
    total_series: usize,
}

#[derive(Clone)]
pub(crate) struct Series {
    pub(crate) method: String,
    pub(crate) outcome: Outcome,
    pub(crate) code: Option<i64>,
    /// For each bound, and then for what is past them all.
    pub(crate) buckets: [u64; BOUNDS.len() + 1],
    pub(crate) seconds: f64,
}

impl Counters {
    pub(super) fn add(&mut self, request: &Request, server: &str, is_listed: bool) {
        request.guard.into_iter().for_each(|guard| self.refuse(guard));
        let Request { method, outcome, code, micros, .. } = *request;
        let seconds = micros as f64 / 1e6;
        let fresh =
            || Series { method: format!("{method:.64}"), outcome, code, buckets: Default::default(), seconds: 0.0 };
        let name = match request.named() {
            Some(name) if is_listed => name,
            Some(name) if !server.is_empty() && self.pending.len() < MAX_PENDING => {
                let mut series = fresh();
                series.observe(seconds);
                return self.pending.push((Instant::now(), server.into(), name.into(), series));
            }
            Some(_) => UNLISTED,
            None => "",
        };
        self.series(server, name, (method, outcome, code), fresh)
            .into_iter()
            .for_each(|series| series.observe(seconds));
    }

    pub(super) fn refuse(&mut self, guard: &str) {
        if self.refusals.len() < MAX_CODES || self.refusals.contains_key(guard) {
            *self.refusals.entry(guard.into()).or_default() += 1;
        }
    }

    pub(super) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(super) fn has_overdue(&self) -> bool {
        self.pending.first().is_some_and(|(since, ..)| since.elapsed() >= WAIT_FOR_LIST)
    }

    /// Counts those that have been listed since, or have waited for so long.
    pub(super) fn settle(&mut self, patience: Duration, is_listed: impl Fn(&str, &str) -> bool) {
        let due = self
            .pending
            .extract_if(.., |(since, server, name, _)| is_listed(server, name) || since.elapsed() >= patience);
        for (_, server, name, one) in Vec::from_iter(due) {
            let name = if is_listed(&server, &name) { &name } else { UNLISTED };
            let fresh = || Series { buckets: Default::default(), seconds: 0.0, ..one.clone() };
            self.series(&server, name, (&one.method, one.outcome, one.code), fresh)
                .into_iter()
                .for_each(|it| it.observe(one.seconds));
        }
    }

    /// With its server and its name.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &str, &Series)> {
        let named =
            self.servers.iter().flat_map(|(server, names)| names.iter().map(move |(name, all)| (server, name, all)));
        named.flat_map(|(server, name, all)| all.iter().map(move |series| (&**server, &**name, series)))
    }

    fn series(
        &mut self,
        server: &str,
        name: &str,
        (method, outcome, code): (&str, Outcome, Option<i64>),
        fresh: impl Fn() -> Series,
    ) -> Option<&mut Series> {
        let is_new = self.servers.get(server).is_none_or(|names| !names.contains_key(name));
        if is_new && self.total_series < MAX_SERIES {
            self.servers.entry(server.into()).or_default().insert(name.into(), Vec::new());
        }
        let all = self.servers.get_mut(server)?.get_mut(name)?;
        let is_like = |series: &Series| series.outcome == outcome && series.method == method;
        let is_crowded = || all.iter().filter(|series| is_like(series)).count() >= MAX_CODES;
        let place = all
            .iter()
            .position(|it| is_like(it) && it.code == code)
            .or_else(|| all.iter().rposition(is_like).filter(|_| is_crowded()));
        if place.is_none() && self.total_series < MAX_SERIES {
            self.total_series += 1;
            all.push(fresh());
            return all.last_mut();
        }
        all.get_mut(place?)
    }
}

impl Series {
    pub(crate) fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    fn observe(&mut self, seconds: f64) {
        self.buckets[BOUNDS.partition_point(|bound| *bound < seconds)] += 1;
        self.seconds += seconds;
    }
}
