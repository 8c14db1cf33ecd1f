//! The GET stream of a session, on which a server speaks of its own accord.

use std::time::Duration;

use super::exchanges::{Exchanges, Progress, Purpose, Retry};
use super::session::{self, Session};
use super::status;
use crate::io::{Instant, Io};
use crate::wire::sse::{self, Cursor};
use crate::wire::{Fault, code};

const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Standalone {
    /// Whether it is open, or may yet be.
    pub(super) is_expected: bool,
    has_worked: bool,
    opened: Option<Instant>,
    failures: u32,
    login: Login,
    cursor: Cursor,
}

/// A stream that lacked a login is tried once more, when a call shows that there is one.
#[derive(Default, PartialEq)]
enum Login {
    #[default]
    Assumed,
    Awaited,
    Retried,
}

pub(super) enum StandaloneEvent {
    /// If it is resumed, nothing was lost since it broke.
    Opened {
        is_resumed: bool,
    },
    Data(sse::Event),
    SessionLost,
    /// `reopen_after` is none if another try is of no use.
    Ended {
        fault: Option<Fault>,
        reopen_after: Option<Duration>,
    },
}

impl Standalone {
    pub(super) fn open(&mut self, io: &mut Io, exchanges: &mut Exchanges, session: &Session, delay: Duration) {
        self.is_expected = true;
        let request = session::get(session.headers(), self.cursor.clone(), Retry::Never);
        exchanges.start(io, Purpose::Standalone, request, delay);
    }

    /// The server has taken a call, so there is a login.
    pub(super) fn retry_after_login(&mut self, io: &mut Io, exchanges: &mut Exchanges, session: &Session) {
        if self.login == Login::Awaited {
            self.login = Login::Retried;
            self.open(io, exchanges, session, Duration::ZERO);
        }
    }

    pub(super) fn handle(&mut self, io: &mut Io, session: &Session, progress: Progress) -> Option<StandaloneEvent> {
        let (mut fault, mut retry_after) = (None, None);
        self.is_expected = match progress {
            Progress::Heard => return None,
            Progress::Event(event) => {
                self.failures = 0;
                return Some(StandaloneEvent::Data(event));
            }
            Progress::Opened { is_stream: true, .. } => {
                (self.has_worked, self.opened, self.login) = (true, Some(io.now), Login::Assumed);
                return Some(StandaloneEvent::Opened { is_resumed: self.cursor.last_id.is_some() });
            }
            Progress::Opened { .. } => false,
            Progress::Ended { cursor, broken } => {
                self.cursor = cursor;
                io.status.has_failed |= broken.is_some();
                true
            }
            Progress::Failed(failure) => {
                io.status.has_failed = true;
                // Each try would ask the user to log in.
                let is_worth_a_try = fault.insert(failure).code != code::UNAUTHORIZED;
                if !is_worth_a_try && self.login == Login::Assumed {
                    self.login = Login::Awaited;
                }
                is_worth_a_try
            }
            // A 404 on the first GET may only mean that the server has no such route.
            Progress::Rejected(rejection)
                if self.has_worked
                    && session.id.is_some()
                    && status::is_lost_session(rejection.status, &rejection.body) =>
            {
                io.status.has_failed = true;
                return Some(StandaloneEvent::SessionLost);
            }
            Progress::Rejected(rejection) => {
                retry_after = rejection.error_headers.retry_after.map(|asked| asked.min(LONGEST_RETRY_AFTER));
                // For any other status, the server may have forgotten the place that we asked for.
                matches!(rejection.status, 408 | 409 | 429 | 502..)
                    || self.cursor.last_id.take().is_some()
                    || rejection.status == 500
            }
        };
        let reopen_after = self.is_expected.then(|| self.pause(io).max(retry_after.unwrap_or_default()));
        Some(StandaloneEvent::Ended { fault, reopen_after })
    }

    /// How long it stays shut, now that it has ended or was refused.
    fn pause(&mut self, io: &mut Io) -> Duration {
        let was_open_for = self.opened.take().map(|since| io.now - since);
        if was_open_for > Some(LONGEST_PAUSE) {
            self.failures = 0;
        }
        let back_off = io.back_off(self.failures, LONGEST_PAUSE);
        self.failures += 1;
        let asked = self.cursor.retry.map(|retry| retry.max(Duration::from_millis(10)));
        if was_open_for.is_some() { asked.unwrap_or(back_off) } else { back_off.max(asked.unwrap_or_default()) }
    }
}
