//! An editor starts the bridge in some other folder, and with some other `PATH`. So every path is written in full.

use std::any::TypeId;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgMatches, Command};

use crate::cli::plugins;
use crate::commands::install::warn;

/// Where npx and uvx unpack what they run.
const CACHE_FOLDERS: [&str; 2] = ["_npx", "archive-v0"];

/// A link on `PATH`, or the one that we were started by, outlives an upgrade. The file that it leads to may not.
pub(super) fn own_command() -> Result<String> {
    let own = std::env::current_exe().context("cannot find the bridge's own file")?;
    let (folders, real) = (std::env::var_os("PATH").unwrap_or_default(), own.canonicalize()?);
    let started_as = std::env::args_os().next().and_then(|word| std::path::absolute(word).ok());
    let folders = std::env::split_paths(&folders).chain(started_as.and_then(|path| Some(path.parent()?.into())));
    let link = folders
        .filter(|folder| folder.is_absolute() && !folder.components().any(|part| part == Component::ParentDir))
        .map(|folder| folder.join(own.file_name().unwrap_or_default()))
        .find(|place| place.canonicalize().is_ok_and(|file| file == real));
    if real.iter().any(|part| CACHE_FOLDERS.iter().any(|cache| part == *cache)) {
        warn(
            "this binary lies in the cache of npx or uvx, and the entry stops working when that is cleared; \
             install it with `npm install --global` or `uv tool install`",
        );
    }
    text(link.unwrap_or(own))
}

/// `args`, which gave `matches`, so that they mean the same in any folder.
pub(super) fn anchored(
    args: &[String],
    definition: &Command,
    matches: &ArgMatches,
    (verb, flags): (&str, &ArgMatches),
) -> Result<Vec<String>> {
    let mut definition = definition.find_subcommand(verb).context("no such verb")?.clone();
    definition.build();
    let command_length = flags.try_get_raw("command").ok().flatten().map_or(0, |words| words.len());
    let (own, command) = args.split_at(args.len() - command_length);
    let core = matches.subcommand_matches("run").and_then(|run| run.get_raw("core")?.next());
    let (mut words, mut awaiting) = (Vec::new(), None);
    for word in own {
        let joined = word.split_once('=').and_then(|(name, value)| Some((name, flag(&definition, name)?, value)));
        words.push(match (awaiting.take(), joined) {
            (Some(flag), _) => anchored_value(flag, word)?,
            (None, Some((name, flag, value))) => format!("{name}={}", anchored_value(flag, value)?),
            _ if core.is_some_and(|core| core == word.as_str()) => absolute(word)?,
            _ => {
                awaiting = flag(&definition, word);
                word.clone()
            }
        });
    }
    // Only the server knows which of its arguments are paths, so it starts here if one may be.
    let is_local = |word: &String| is_relative(word) && Path::new(word).exists();
    if command.iter().any(is_local) && flags.get_raw("cwd").is_none() {
        let place = words.len() - usize::from(own.last().is_some_and(|last| last == "--"));
        words.splice(place..place, ["--cwd".into(), text(std::env::current_dir()?)?]);
    }
    Ok([&words, command].concat())
}

/// The flag that this word names, if it takes a value.
fn flag<'a>(definition: &'a Command, word: &str) -> Option<&'a Arg> {
    definition.get_arguments().filter(|flag| flag.get_action().takes_values()).find(|flag| {
        match word.strip_prefix("--") {
            Some(long) => flag.get_long() == Some(long) || flag.get_all_aliases().unwrap_or_default().contains(&long),
            None => flag.get_short().is_some_and(|letter| word == format!("-{letter}")),
        }
    })
}

fn anchored_value(flag: &Arg, value: &str) -> Result<String> {
    if flag.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
        return absolute(value);
    }
    match (flag.get_id().as_str(), plugins::split(value), value.strip_prefix('@')) {
        ("plugin", (file, Some(config)), _) if plugins::is_inline(config) => {
            Ok(format!("{}={config}", absolute(file)?))
        }
        ("plugin", (file, Some(config)), _) => Ok(format!("{}={}", absolute(file)?, absolute(config)?)),
        ("plugin", ..) => absolute(value),
        (.., Some(file)) if Path::new(file).is_file() => Ok(format!("@{}", absolute(file)?)),
        _ => Ok(value.into()),
    }
}

fn absolute(path: &str) -> Result<String> {
    if is_relative(path) { text(std::path::absolute(path)?) } else { Ok(path.into()) }
}

/// The bridge expands `~`, and the editor `${workspaceFolder}`. A lone `-` is a standard stream.
fn is_relative(path: &str) -> bool {
    Path::new(path).is_relative() && !path.starts_with('~') && !path.starts_with("${") && !matches!(path, "" | "-")
}

fn text(path: PathBuf) -> Result<String> {
    path.into_os_string().into_string().map_err(|path| anyhow!("the path {} is not valid UTF-8", path.display()))
}
