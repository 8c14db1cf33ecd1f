//! All deadlines, in one ordered table. When one comes, its [`TimerId`] is handed to its owner alone.
//!
//! A timer that was changed in the step in which it came is handed over all the same. So an owner looks
//! at the time before it acts, and waking early does nothing.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::ids::TimerId;

/// Time since the Unix epoch.
pub(crate) type Instant = Duration;

/// A time in microseconds, and a serial to tell equal ones apart.
type Entry = (u64, u64);

#[derive(Default)]
pub(super) struct Timers(Rc<RefCell<Table>>);

#[derive(Default)]
struct Table {
    entries: BTreeMap<Entry, TimerId>,
    now: Instant,
    /// Every entry up to this time has been handed over.
    handed_over: u64,
    serial: u64,
}

/// One owner's place in the table. Dropping it stops it.
pub(crate) struct Timer {
    table: Rc<RefCell<Table>>,
    id: TimerId,
    entry: Option<Entry>,
    grain_micros: u32,
}

impl Timers {
    pub(super) fn timer(&self, id: TimerId) -> Timer {
        Timer { table: self.0.clone(), id, entry: None, grain_micros: 1 }
    }

    pub(super) fn set_time(&self, now: Instant) {
        self.0.borrow_mut().now = now;
    }

    pub(super) fn take_due(&self) -> Vec<TimerId> {
        let table = &mut *self.0.borrow_mut();
        table.handed_over = micros(table.now);
        let next =
            || table.entries.first_entry().filter(|first| first.key().0 <= table.handed_over).map(|it| it.remove());
        std::iter::from_fn(next).collect()
    }

    /// In microseconds.
    pub(super) fn earliest(&self) -> Option<u64> {
        self.0.borrow().entries.first_key_value().map(|((at, _), _)| *at)
    }
}

impl Timer {
    /// Comes late by up to `grain`, so that deadlines that are close together share one wake-up.
    pub(crate) fn coarse(mut self, grain: Duration) -> Self {
        self.grain_micros = micros(grain) as u32;
        self
    }

    /// In the place of any earlier setting.
    pub(crate) fn set(&mut self, at: Instant) {
        self.stop();
        let table = &mut *self.table.borrow_mut();
        table.serial += 1;
        let entry = (self.rounded(at).max(table.handed_over + 1), table.serial);
        table.entries.insert(*self.entry.insert(entry), self.id);
    }

    /// For a timer that stands for several deadlines. Whenever it comes, its owner asks `is_due` of each.
    pub(crate) fn wake_by(&mut self, at: Instant) {
        if self.has_expired() || self.entry.is_none_or(|(earlier, _)| self.rounded(at) < earlier) {
            self.set(at);
        }
    }

    /// Wakes by `delay` from now, and returns that time.
    pub(crate) fn after(&mut self, delay: Duration) -> Instant {
        let at = self.table.borrow().now + delay;
        self.wake_by(at);
        at
    }

    /// Whether `at` has come. If not, the timer wakes by then.
    pub(crate) fn is_due(&mut self, at: Instant) -> bool {
        let is_due = at <= self.table.borrow().now;
        if !is_due {
            self.wake_by(at);
        }
        is_due
    }

    pub(crate) fn stop(&mut self) {
        if let Some(entry) = self.entry.take() {
            self.table.borrow_mut().entries.remove(&entry);
        }
    }

    /// Also once it has come, until it is stopped.
    pub(crate) fn is_set(&self) -> bool {
        self.entry.is_some()
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.entry.is_some_and(|(at, _)| at <= self.table.borrow().handed_over)
    }

    /// Upwards, or it would come again and again in the microsecond before `at`.
    fn rounded(&self, at: Instant) -> u64 {
        (at.as_secs() * 1_000_000 + u64::from(at.subsec_nanos().div_ceil(1000)))
            .next_multiple_of(self.grain_micros.into())
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.stop();
    }
}

fn micros(time: Duration) -> u64 {
    time.as_secs() * 1_000_000 + u64::from(time.subsec_micros())
}

#[cfg(test)]
mod tests {
    use super::{Duration, TimerId, Timers};

    fn due_at(timers: &Timers, seconds: u64) -> String {
        timers.set_time(Duration::from_secs(seconds));
        format!("{:?}", timers.take_due())
    }

    #[test]
    fn a_deadline_wakes_its_owner_alone_and_once() {
        let timers = Timers::default();
        let (mut health, mut shutdown) = (timers.timer(TimerId::Health), timers.timer(TimerId::Shutdown));
        health.set(Duration::from_secs(2));
        shutdown.set(Duration::from_secs(1));
        assert_eq!(timers.earliest(), Some(1_000_000));
        assert_eq!(due_at(&timers, 1), "[Shutdown]");
        assert!(shutdown.has_expired() && !health.has_expired());
        assert_eq!(due_at(&timers, 9), "[Health]");
        assert_eq!(timers.earliest(), None);
    }

    #[test]
    fn dropping_a_timer_leaves_its_namesake_running() {
        let timers = Timers::default();
        let [mut old, mut new] = [(); 2].map(|()| timers.timer(TimerId::Health));
        old.set(Duration::from_secs(1));
        new.set(Duration::from_secs(1));
        drop(old);
        assert_eq!(due_at(&timers, 1), "[Health]");
    }

    #[test]
    fn a_later_deadline_does_not_hide_one_that_has_come_in_this_step() {
        let timers = Timers::default();
        let mut timer = timers.timer(TimerId::Health);
        timer.wake_by(Duration::from_secs(1));
        timers.set_time(Duration::from_secs(2));
        timer.after(Duration::from_secs(5));
        assert_eq!(due_at(&timers, 2), "[Health]");
    }
}
