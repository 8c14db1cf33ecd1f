//! The files of `--record` and `--replay`: JSON Lines, a header and then an entry for each line of traffic.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::BYTE_ORDER_MARK;

const FORMAT: &str = "mcp-bridge-recording";
const VERSION: u64 = 1;
pub(crate) const DIRECTIONS: [&str; 3] = ["to-server", "from-server", "stderr"];

#[derive(Deserialize, Serialize)]
struct RecordingHeader {
    format: String,
    version: u64,
    started: Option<String>,
}

#[derive(Deserialize)]
struct RecordedLine {
    direction: String,
    message: Option<IgnoredAny>,
    text: Option<String>,
    base64: Option<String>,
}

pub(crate) fn header_line(started: SystemTime) -> Result<String> {
    let started = Some(humantime::format_rfc3339_millis(started).to_string());
    Ok(serde_json::to_string(&RecordingHeader { format: FORMAT.into(), version: VERSION, started })? + "\n")
}

/// The entries, each valid and ending in a newline.
pub(crate) fn read_entries(path: &Path) -> Result<Vec<u8>> {
    let name = path.display();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let lines = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).split_inclusive(|byte| *byte == b'\n');
    let mut lines = lines.zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty());
    let (header, number) = lines.next().with_context(|| format!("{name}, line 1: the file is empty"))?;
    check_header(header).with_context(|| format!("{name}, line {number}"))?;

    let mut entries = Vec::with_capacity(bytes.len());
    for (line, number) in lines {
        let was_cut_off = !line.ends_with(b"\n") && parse::<IgnoredAny>(line).is_err();
        if !was_cut_off {
            check_entry(line).with_context(|| format!("{name}, line {number}"))?;
            entries.extend(line.trim_ascii().iter().chain(b"\n"));
        }
    }
    Ok(entries)
}

fn check_header(line: &[u8]) -> Result<()> {
    match parse::<RecordingHeader>(line) {
        Ok(RecordingHeader { format, version, .. }) if format == FORMAT => {
            ensure!(version == VERSION, "the recording has version {version}, and only version {VERSION} can be read");
            Ok(())
        }
        _ => bail!("this is not the header that --record writes, in UTF-8"),
    }
}

fn check_entry(line: &[u8]) -> Result<()> {
    let RecordedLine { direction, message, text, base64 } = parse(line)?;
    ensure!(DIRECTIONS.contains(&direction.as_str()), "`direction` must be one of {}", DIRECTIONS.join(", "));
    let contents = [message.is_some(), text.is_some(), base64.is_some()].into_iter().filter(|is_there| *is_there);
    ensure!(contents.count() == 1, "an entry needs exactly one of `message`, `text` and `base64`");
    BASE64_STANDARD.decode(base64.unwrap_or_default()).context("`base64` is invalid")?;
    Ok(())
}

fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<T> {
    // Its errors count lines from the start of this one.
    serde_json::from_str(str::from_utf8(line)?.trim_ascii_end())
        .map_err(|error| anyhow!(error.to_string().replace(" at line 1 column ", " at column ")))
}
