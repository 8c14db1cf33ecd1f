//! An entry whose command is this bridge, told to start that same entry.
//!
//! Most show it in their arguments. Behind a script it shows only in the second bridge, which finds its
//! entry in a variable that every command of a list inherits.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::server::{EntryState, EntryTransport, Program};

/// Has a word for each entry that led to this process. `edge` refuses unknown names that begin with `MCP_BRIDGE_`.
const VARIABLE: &str = "_MCP_BRIDGE_ENTRIES";
const LIST_FLAGS: [&str; 3] = ["--servers", "--config", "--named-server-config"];
const VERBS: [&str; 5] = ["connect", "serve", "stdio", "edge", "run"];

pub(super) fn check(mut state: EntryState, file: &Path, name: &str) -> EntryState {
    let EntryState::On(server) = &mut state else { return state };
    let EntryTransport::Program(program) = &mut server.transport else { return state };
    let (ancestors, mark) = (ancestors(), format!("{}:{}", file_mark(file), digest(name.as_bytes())));
    if ancestors.contains(&mark) || starts_itself(program, file, name) {
        return EntryState::Skipped(
            "its command is this bridge with this list, and would start itself for ever".into(),
        );
    }
    program.env.push((VARIABLE.into(), format!("{ancestors} {mark}").trim_start().into()));
    state
}

/// Whether an entry of this list has led to this process.
pub(crate) fn was_started_by(file: &Path) -> bool {
    ancestors().contains(&format!("{}:", file_mark(file)))
}

/// Whether a command runs one of our verbs, maybe through a launcher such as npx.
pub(crate) fn is_bridge(command: &[impl AsRef<Path>]) -> bool {
    let own = std::env::current_exe().unwrap_or_default();
    command.windows(2).any(|pair| {
        let name = pair[0].as_ref().file_name().unwrap_or_default();
        let is_ours = name.to_string_lossy().starts_with("mcp-bridge") || Some(name) == own.file_name();
        is_ours && VERBS.iter().any(|verb| pair[1].as_ref() == Path::new(verb))
    })
}

/// One that picks another server of the list does not.
fn starts_itself(program: &Program, file: &Path, name: &str) -> bool {
    let is_our_list = |path: &str| {
        let at_home = path.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        file_mark(&at_home.unwrap_or_else(|| program.cwd.join(path))) == file_mark(file)
    };
    is_bridge(&program.command)
        && value_of(&program.command, &LIST_FLAGS).is_some_and(is_our_list)
        && value_of(&program.command, &["--server"]).is_none_or(|picked| picked == name)
}

fn value_of<'a>(words: &'a [String], flags: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(place, word)| match word.split_once('=') {
        Some((flag, value)) => flags.contains(&flag).then_some(value),
        None => words.get(place + 1).filter(|_| flags.contains(&word.as_str())).map(String::as_str),
    })
}

fn ancestors() -> String {
    std::env::var(VARIABLE).unwrap_or_default()
}

fn file_mark(file: &Path) -> String {
    digest(file.canonicalize().unwrap_or_else(|_| file.into()).as_os_str().as_encoded_bytes())
}

fn digest(bytes: &[u8]) -> String {
    format!("{:.16x}", Sha256::digest(bytes))
}
