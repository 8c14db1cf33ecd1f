//! How single values are spelt in the configuration's JSON.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

/// One that is too large for the core's 32 bits is as good as no limit.
pub(super) fn count<'de, D: Deserializer<'de>>(value: D) -> Result<usize, D::Error> {
    let count = f64::deserialize(value)?;
    if count >= 0.0 { Ok(count as usize) } else { Err(Error::custom("it is negative")) }
}

pub(super) fn some_count<'de, D: Deserializer<'de>>(value: D) -> Result<Option<usize>, D::Error> {
    count(value).map(Some)
}

pub(super) fn path<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    Ok(format!("/{}", String::deserialize(value)?.trim_matches('/')))
}

pub(super) fn base_url<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    let url = String::deserialize(value)?;
    // It is written into an event stream.
    if url.contains(char::is_control) {
        return Err(Error::custom("it has a control character"));
    }
    Ok(Some(url.trim_end_matches('/').to_owned()).filter(|url| !url.is_empty()))
}

pub(super) mod seconds {
    use super::{Deserialize, Deserializer, Duration, Error, Serializer};

    /// Sums of durations this long cannot overflow a time in microseconds.
    const CENTURY: f64 = 3.2e9;

    pub(in crate::config) fn serialize<S: Serializer>(time: &Duration, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_f64(time.as_secs_f64())
    }

    pub(in crate::config) fn deserialize<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(value)?.min(CENTURY)).map_err(Error::custom)
    }
}

/// Zero is off.
pub(super) mod seconds_or_off {
    use super::{Deserializer, Duration, Serializer, seconds};

    pub(in crate::config) fn serialize<S: Serializer>(time: &Option<Duration>, out: S) -> Result<S::Ok, S::Error> {
        seconds::serialize(&time.unwrap_or_default(), out)
    }

    pub(in crate::config) fn deserialize<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
        Ok(Some(seconds::deserialize(value)?).filter(|time| !time.is_zero()))
    }
}

/// A string, since a core in JavaScript would round 64 bits.
pub(super) mod decimal {
    use super::{Deserialize, Deserializer, Error, Serializer};

    pub(in crate::config) fn serialize<S: Serializer>(number: &Option<u64>, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&number.unwrap_or_default())
    }

    pub(in crate::config) fn deserialize<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
        String::deserialize(value)?.parse().map(Some).map_err(Error::custom)
    }
}
