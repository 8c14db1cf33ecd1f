//! Values with units, and words with meanings.

use std::fmt;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
pub(super) use mcp_bridge_common::units::size;

/// Shown as a number of seconds, for a default.
#[derive(Clone, Copy)]
pub(super) struct Seconds(pub(super) Duration);

/// Shown in the largest binary unit that divides it, for a default.
#[derive(Clone, Copy)]
pub(super) struct Size(pub(super) usize);

impl Seconds {
    /// For a flag where zero means never.
    pub(super) fn or_off(self) -> Option<Duration> {
        Some(self.0).filter(|time| !time.is_zero())
    }
}

impl From<Seconds> for Duration {
    fn from(Seconds(time): Seconds) -> Self {
        time
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_secs_f64().fmt(f)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.trailing_zeros() as usize / 10).min(3);
        write!(f, "{}{}", self.0 >> (10 * power), ["", "KiB", "MiB", "GiB"][power])
    }
}

/// One of these words, each with its meaning.
pub(super) fn choice<T: Copy + Send + Sync>(words: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words.iter().map(|(word, _)| *word)).map(|given| meaning(words, &given))
}

/// `given` is one that clap has accepted, perhaps in another case.
pub(super) fn meaning<T: Copy>(words: &[(&str, T)], given: &str) -> T {
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)).expect("it is one of the words").1
}

pub(super) fn duration(text: &str) -> Result<Seconds, String> {
    mcp_bridge_common::units::duration(text).map(Seconds)
}

pub(super) fn period(text: &str) -> Result<Seconds, String> {
    mcp_bridge_common::units::period(text).map(Seconds)
}

pub(super) fn milliseconds(text: &str) -> Result<Seconds, String> {
    period(&format!("{text}ms"))
}

pub(super) fn rate(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|rate: &f64| rate.is_normal() && *rate > 0.0)
        .ok_or_else(|| "expected requests a second, above zero".into())
}

/// `MIN..MAX`, or one time for both.
pub(super) fn span(text: &str) -> Result<(Duration, Duration), String> {
    let (min, max) = text.split_once("..").unwrap_or((text, text));
    let (Seconds(min), Seconds(max)) = (duration(min)?, duration(max)?);
    if min > max {
        return Err(format!("{min:?} is longer than {max:?}; each end takes its own unit, as in 100ms..500ms"));
    }
    Ok((min, max))
}

pub(super) fn share(text: &str) -> Result<f64, String> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse().ok().map(|number: f64| number / whole);
    share
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| "expected a share from 0 to 1, or such as 10%".into())
}
