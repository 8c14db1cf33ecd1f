//! The core's whole view of the outside: the time, the actions of this step, and its randomness.

mod exchange_log;
mod meter;
mod report_channel;
mod start_log;
mod status;
mod timers;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
pub(crate) use exchange_log::ExchangeLog;
use mcp_bridge_common::config::LogLevel;
use mcp_bridge_common::{Backoff, Throttle};
pub(crate) use meter::{Meter, MeterShare};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
pub(crate) use report_channel::REPORTS;
use report_channel::ReportChannel;
use start_log::StartLog;
use status::Status;
use timers::Timers;
pub(crate) use timers::{Instant, Timer};

use crate::ids::{TimerId, UpstreamId};
use crate::machine::{Action, Chunk, Event, Level, LogLine, Opening, Outcome};
pub(crate) use crate::machine::{Channel, Headers};
use crate::wire::Id;

pub(crate) const STDIO: Channel = 0;
pub(crate) const STDERR: Channel = 1;
pub(crate) const BACK_END: u32 = 0;

/// Writes up to this size are joined, to save a copy out of the sandbox and a system call.
const JOINED_WRITE: usize = 64 * 1024;

/// All the stages of a core, as a step sees them.
pub(crate) trait Pipeline {
    fn start(&mut self, _: &mut Io) {}
    fn handle_event(&mut self, io: &mut Io, event: Event);
    fn handle_timer(&mut self, io: &mut Io, timer: TimerId);
}

pub(crate) struct Io {
    pub(crate) now: Instant,
    pub(crate) status: Status,
    pub(crate) start_log: StartLog,
    pub(crate) reports: ReportChannel,
    log_level: LogLevel,
    refusals: Throttle,
    actions: Vec<Action>,
    exit_code: Option<i32>,
    timers: Timers,
    serial: u64,
    owners: BTreeMap<Channel, UpstreamId>,
    /// The requests that the host holds back for a login, and when it last let one go.
    held: Vec<Channel>,
    released: Instant,
    random: ChaCha20Rng,
}

impl Io {
    pub(crate) fn new(log_level: LogLevel, status_grant: Option<u32>, seed: [u8; 32]) -> Self {
        let timers = Timers::default();
        Self {
            now: Instant::ZERO,
            status: Status::new(status_grant, timers.timer(TimerId::Health)),
            start_log: StartLog::default(),
            reports: ReportChannel::default(),
            log_level,
            refusals: Throttle::new(),
            actions: Vec::new(),
            exit_code: None,
            timers,
            serial: 0,
            owners: BTreeMap::new(),
            held: Vec::new(),
            released: Instant::ZERO,
            random: ChaCha20Rng::from_seed(seed),
        }
    }

    pub(crate) fn set_time(&mut self, now: Instant) {
        self.now = now;
        self.timers.set_time(now);
    }

    /// One that is not set yet.
    pub(crate) fn timer(&self, id: TimerId) -> Timer {
        self.timers.timer(id)
    }

    pub(crate) fn take_due_timers(&mut self) -> Vec<TimerId> {
        self.timers.take_due()
    }

    /// At the end of this step, so that the requests among its other events are still refused.
    pub(crate) fn exit(&mut self, code: i32) {
        self.status.close();
        self.exit_code = Some(code);
    }

    /// For a layer that has work left when the pipeline within it has none.
    pub(crate) fn take_exit_code(&mut self) -> Option<i32> {
        self.exit_code.take()
    }

    pub(crate) fn take_outcome(&mut self) -> Outcome {
        // First, so that a client that has its answer finds the health check up to date.
        self.status.actions.extend(self.reports.take(self.status.restarts));
        if !self.status.actions.is_empty() {
            self.actions.splice(..0, self.status.actions.drain(..));
        }
        self.actions.extend(self.exit_code.map(Action::Exit));
        Outcome { actions: std::mem::take(&mut self.actions), deadline: self.timers.earliest() }
    }

    pub(crate) fn open_reports(&mut self, grant: u32) {
        self.status.actions.push(self.reports.open(grant));
    }

    pub(crate) fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    /// The actions of `work`, which are not performed unless the caller passes them on.
    pub(crate) fn capture(&mut self, work: impl FnOnce(&mut Self)) -> Vec<Action> {
        let earlier = std::mem::take(&mut self.actions);
        work(self);
        std::mem::replace(&mut self.actions, earlier)
    }

    pub(crate) fn write<'a>(&mut self, channel: Channel, bytes: impl Into<Cow<'a, [u8]>>) {
        let bytes = bytes.into();
        // Only writes are passed over, so nothing is moved ahead of its channel's reply or opening.
        let recent = self.actions.iter_mut().rev().take(4);
        let mut writes = recent.map_while(|action| if let Action::Write(chunk) = action { Some(chunk) } else { None });
        match writes.find(|chunk| chunk.channel == channel) {
            Some(last) if last.bytes.len() + bytes.len() <= JOINED_WRITE => last.bytes.extend_from_slice(&bytes),
            _ => self.act(Action::Write(Chunk { channel, bytes: bytes.into_owned() })),
        }
    }

    pub(crate) fn write_line(&mut self, channel: Channel, mut line: Vec<u8>) {
        line.reserve_exact(1);
        line.push(b'\n');
        self.write(channel, line);
    }

    pub(crate) fn set_paused(&mut self, channel: Channel, paused: bool) {
        self.act(if paused { Action::Pause(channel) } else { Action::Resume(channel) });
    }

    pub(crate) fn set_held(&mut self, channel: Channel, is_held: bool) {
        if is_held && self.owners.contains_key(&channel) {
            self.held.push(channel);
        } else if let Some(place) = self.held.iter().position(|held| *held == channel) {
            self.held.swap_remove(place);
            self.released = self.now;
        }
    }

    /// When a wait for the server ends that was to end `at`. After a login it gets its whole `span` again.
    pub(crate) fn after_login(&self, at: Instant, span: Duration) -> Instant {
        at.max(if self.held.is_empty() { self.released } else { self.now } + span)
    }

    /// A channel whose events go to `upstream`'s transport, until it is closed.
    pub(crate) fn new_channel(&mut self, upstream: UpstreamId) -> Channel {
        let channel = self.serial() * 2 + 1;
        self.owners.insert(channel, upstream);
        channel
    }

    pub(crate) fn open(&mut self, upstream: UpstreamId, grant: u32) -> Channel {
        let channel = self.new_channel(upstream);
        self.act(Action::Open(Opening { channel, grant }));
        channel
    }

    pub(crate) fn owner_of(&self, channel: Channel) -> Option<UpstreamId> {
        self.owners.get(&channel).copied()
    }

    pub(crate) fn close(&mut self, channel: Channel) {
        self.set_held(channel, false);
        self.owners.remove(&channel);
        self.act(Action::Close(channel));
    }

    /// Never 0, and never the same twice.
    pub(crate) fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// An id for a request of ours on `upstream`'s wire.
    pub(crate) fn new_id(&mut self, upstream: UpstreamId) -> Id {
        if upstream.is_shared() { Id::number(self.serial()) } else { Id::labelled(self.serial()) }
    }

    pub(crate) fn random_u64(&mut self) -> u64 {
        self.random.next_u64()
    }

    pub(crate) fn random_bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.random.fill_bytes(&mut bytes);
        bytes
    }

    /// 192 bits that nobody can guess, as text that is safe in a header or a URL.
    pub(crate) fn secret(&mut self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.random_bytes::<24>())
    }

    /// The wait after `failures` failures in a row.
    pub(crate) fn back_off(&mut self, failures: u32, longest: Duration) -> Duration {
        Backoff::up_to(longest).delay(failures, self.random.next_u32())
    }

    pub(crate) fn log(&mut self, level: Level, text: std::fmt::Arguments) {
        if self.logs(level) {
            self.act(Action::Log(LogLine { level, text: text.to_string() }));
        }
    }

    pub(crate) fn logs(&self, level: Level) -> bool {
        self.log_level
            >= match level {
                Level::Error => LogLevel::Error,
                Level::Warn => LogLevel::Warn,
                Level::Info => LogLevel::Info,
                Level::Debug => LogLevel::Debug,
            }
    }

    /// A warning that a peer can cause as often as it likes.
    pub(crate) fn log_refusal(&mut self, what: &str, reason: &str) {
        let line = || format!("{what}: {}", &reason[..reason.floor_char_boundary(1024)]);
        if self.logs(Level::Warn)
            && let Some(line) = self.refusals.admit(self.now, reason, line)
        {
            self.log(Level::Warn, format_args!("{line}"));
        }
    }

    /// What a server says as it starts, unless a start that failed has said it. Times and process ids may differ.
    pub(crate) fn log_of_start(&mut self, level: Level, text: &str) {
        let is_news = self.start_log.is_news(self.now, text.chars().filter(|letter| !letter.is_ascii_digit()));
        self.log(if is_news { level } else { Level::Debug }, format_args!("{text}"));
    }
}

/// `log!(io, Warn, "format", arguments…)`
macro_rules! log {
    ($io:expr, $level:ident, $($format:tt)*) => {
        $io.log($crate::machine::Level::$level, format_args!($($format)*))
    };
}
pub(crate) use log;
