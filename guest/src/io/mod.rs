//! The core's whole view of the outside: the time, the actions of this step, and its randomness.

mod alarm;
mod exchange_log;
mod meter;
mod start_log;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use alarm::Alarm;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
pub(crate) use exchange_log::ExchangeLog;
use mcp_bridge_common::Throttle;
pub(crate) use meter::{Charge, Meter};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use start_log::StartLog;

use crate::config::{Config, FrontKind};
use crate::json;
use crate::machine::{Action, Chunk, Level, LogLine, Opening, Outcome};
pub(crate) use crate::machine::{Channel, Headers};
use crate::upstream::Owner;
use crate::wire::Id;

/// Time since the Unix epoch.
pub(crate) type Instant = Duration;

pub(crate) const STDIO: Channel = 0;
pub(crate) const STDERR: Channel = 1;
pub(crate) const BACK_END: u32 = 0;

/// Writes up to this size are joined, to save a copy out of the sandbox and a system call.
const JOINED_WRITE: usize = 64 * 1024;

pub(crate) struct Io {
    pub(crate) config: Rc<Config>,
    pub(crate) now: Instant,
    /// What to exit with, when the time comes.
    pub(crate) exit_code: i32,
    /// Set by whoever finds that the bridge cannot go on.
    pub(crate) must_stop: bool,
    pub(crate) restarts: u64,
    /// Open calls that were dropped on purpose. A pipe does not wait for their answers.
    pub(crate) dropped_calls: usize,
    /// What is kept for clients that are not reading.
    pub(crate) undelivered: Meter,
    /// What clients have declared and subscribed to.
    pub(crate) client_state: Meter,
    pub(crate) start_log: StartLog,
    is_exiting: bool,
    refusals: Throttle,
    status_channel: Option<Channel>,
    actions: Vec<Action>,
    /// Rings when a report of bad health lapses.
    recovery: Alarm,
    deadline: Option<Instant>,
    serial: u64,
    owners: BTreeMap<Channel, Owner>,
    /// The requests that the host holds back for a login, and when it last let one go.
    held: Vec<Channel>,
    released: Instant,
    random: ChaCha20Rng,
}

impl Io {
    pub(crate) fn new(config: Config, seed: [u8; 32]) -> Self {
        Self {
            config: Rc::new(config),
            now: Duration::ZERO,
            exit_code: 0,
            must_stop: false,
            restarts: 0,
            dropped_calls: 0,
            undelivered: Meter::default(),
            client_state: Meter::default(),
            start_log: StartLog::default(),
            is_exiting: false,
            refusals: Throttle::new(),
            status_channel: None,
            actions: Vec::new(),
            recovery: Alarm::default(),
            deadline: None,
            serial: 0,
            owners: BTreeMap::new(),
            held: Vec::new(),
            released: Instant::ZERO,
            random: ChaCha20Rng::from_seed(seed),
        }
    }

    /// Whether an alarm may be due. If so, every alarm must be given the chance to ring.
    pub(crate) fn take_due(&mut self) -> bool {
        if self.deadline.take_if(|deadline| *deadline <= self.now).is_none() {
            return false;
        }
        let mut recovery = std::mem::take(&mut self.recovery);
        if recovery.rings(self) {
            self.act(Action::Health(true));
        }
        self.recovery = recovery;
        true
    }

    pub(crate) fn set_health(&mut self, is_healthy: bool, lapses_after: Option<Duration>) {
        let mut recovery = Alarm::default();
        if let Some(delay) = lapses_after {
            recovery.after(self, delay);
        }
        self.recovery = recovery;
        self.act(Action::Health(is_healthy));
    }

    /// Tells the host how the server is, if it has asked. docs/cores.md lists the states.
    pub(crate) fn report_state(&mut self, state: &str, cause: Option<&str>) {
        let Some(grant) = self.config.status_grant else { return };
        let channel = self.status_channel.unwrap_or_else(|| {
            let channel = self.serial() * 2 + 1;
            self.act(Action::Open(Opening { channel, grant }));
            *self.status_channel.insert(channel)
        });
        let fields = [("state", Some(state)), ("cause", cause)].into_iter();
        let line = json::object(fields.filter_map(|(name, text)| Some((name, json::quote(text?)))));
        self.write(channel, format!("{line}\n").into_bytes());
    }

    /// At the end of this step, so that the requests among its other events are still refused.
    pub(crate) fn exit(&mut self) {
        self.status_channel.take().into_iter().for_each(|channel| self.close(channel));
        self.is_exiting = true;
    }

    /// Runs `work`, and returns the earliest alarm that it set.
    pub(crate) fn deadline_of(&mut self, work: impl FnOnce(&mut Self)) -> Option<Instant> {
        let others = self.deadline.take();
        work(self);
        let own = self.deadline;
        self.deadline = own.into_iter().chain(others).min();
        own
    }

    pub(crate) fn take_outcome(&mut self) -> Outcome {
        self.actions.extend(self.is_exiting.then_some(Action::Exit(self.exit_code)));
        let deadline = self.deadline.map(|deadline| deadline.as_micros() as u64);
        Outcome { actions: std::mem::take(&mut self.actions), deadline }
    }

    /// A script that pipes its requests in learns of this from the exit code.
    pub(crate) fn note_unreachable(&mut self) {
        if self.config.front == FrontKind::Stdio {
            self.exit_code = self.exit_code.max(1);
        }
    }

    /// Called on every failure of the connection. It stops the bridge if the user chose that.
    pub(crate) fn note_connection_failure(&mut self) {
        if self.config.exit_on_error {
            (self.exit_code, self.must_stop) = (1, true);
        }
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

    pub(crate) fn write_line(&mut self, channel: Channel, line: Vec<u8>) {
        self.write(channel, line);
        self.write(channel, b"\n");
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

    /// A channel whose events go to `owner`'s back end, until it is closed.
    pub(crate) fn new_channel(&mut self, owner: Owner) -> Channel {
        let channel = self.serial() * 2 + 1;
        self.owners.insert(channel, owner);
        channel
    }

    pub(crate) fn open(&mut self, owner: Owner, grant: u32) -> Channel {
        let channel = self.new_channel(owner);
        self.act(Action::Open(Opening { channel, grant }));
        channel
    }

    pub(crate) fn owner_of(&self, channel: Channel) -> Option<Owner> {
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

    /// An id for a request of ours on `owner`'s wire.
    pub(crate) fn new_id(&mut self, owner: Owner) -> Id {
        if owner.is_shared() { Id::number(self.serial()) } else { Id::labelled(self.serial()) }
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

    /// The wait after `failures` failures in a row: it doubles from 0.1 s up to `longest`, and the
    /// jitter keeps many bridges from coming back at once.
    pub(crate) fn back_off(&mut self, failures: u32, longest: Duration) -> Duration {
        let full = (Duration::from_millis(100) * (1 << failures.min(16))).min(longest);
        full / 2 + full / 2 * (self.random.next_u32() % 1024) / 1024
    }

    pub(crate) fn log(&mut self, level: Level, text: std::fmt::Arguments) {
        if self.logs(level) {
            self.act(Action::Log(LogLine { level, text: text.to_string() }));
        }
    }

    pub(crate) fn logs(&self, level: Level) -> bool {
        self.config.log_level.is_some_and(|wanted| level <= wanted)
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
