//! `install`: the flags, and the entry that they stand for.

mod paths;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};
use regex_lite::{Captures, Regex};

use super::credentials::is_variable_name;
use super::variables::variable;
use super::{Cli, Command, NAME, RunArgs, units};
use crate::commands::install::{Installation, warn};
use crate::config::editor_file::{Editor, NewEntry};
use crate::config::usage;
use crate::net::urls::web_url;

const EXAMPLES: &str = "Examples:
  mcp-bridge-host install cursor -- connect https://example.com/mcp
  mcp-bridge-host install codex --name team --dry-run -- connect --merge --servers team.json
  mcp-bridge-host install cursor --undo";
const EDITORS: &[(&str, Editor)] = &[
    ("claude-desktop", Editor::ClaudeDesktop),
    ("claude-code", Editor::ClaudeCode),
    ("cursor", Editor::Cursor),
    ("vscode", Editor::VsCode),
    ("codex", Editor::Codex),
];
const VERBS: &str = "an editor talks to the bridge over stdio, so after -- give `connect URL` or `stdio COMMAND`";
const DEFAULT_NAME: &str = "mcp-bridge";
const URL_ARGUMENTS: [&str; 4] = ["url", "target_url", "streamable_http", "sse"];
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{([^}=]+)\}").expect("the pattern is valid"));

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct InstallArgs {
    /// The editor
    #[arg(value_parser = units::choice(EDITORS), ignore_case = true)]
    editor: Editor,
    /// What the editor should run, after --: the verb connect or stdio, and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "undo", conflicts_with = "undo")]
    args: Vec<String>,
    /// The entry's name [default: the URL's host, or mcp-bridge]
    #[arg(long, value_parser = entry_name)]
    name: Option<String>,
    /// Have the editor set this variable for the bridge; repeatable
    #[arg(long, value_name = "NAME=VALUE", conflicts_with = "undo")]
    env: Vec<String>,
    /// The file to change, such as a project's [default: the editor's file for all projects]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove the entry that was added last, or the one of --name
    #[arg(long)]
    undo: bool,
}

impl InstallArgs {
    pub(crate) fn run(self) -> Result<()> {
        let file = std::path::absolute(self.file.clone().map_or_else(|| self.editor.file(), Ok)?)?;
        let installation = Installation { editor: self.editor, file, is_dry_run: self.dry_run };
        if self.undo {
            return installation.undo(self.name.as_deref());
        }
        if !matches!(self.args[0].as_str(), "connect" | "stdio" | "run") {
            return Err(usage(VERBS));
        }
        let words = self.args.iter().map(|word| filled_in(word).into());
        let (definition, matches) = Cli::matches([NAME.into()].into_iter().chain(words).collect());
        let (verb, flags) = stdio_verb(&matches)?;
        let host = if verb == "connect" { host_in(flags, &self.args)? } else { None };
        let list = flags.get_one::<PathBuf>("servers").and_then(|file| std::fs::read_to_string(file).ok());
        let inherited = references(self.args.iter().chain(&list));
        let entry = NewEntry {
            command: paths::own_command()?,
            args: paths::anchored(&self.args, &definition, &matches, (verb, flags))?,
            env: self.variables(flags)?,
            inherited,
        };
        // The check makes the file of pins, and a dry run writes nothing.
        if !(self.dry_run && has(flags, "pin_tools")) {
            self.check(&entry, &matches)?;
        }
        installation.add(self.name.or(host).as_deref().unwrap_or(DEFAULT_NAME), &entry)
    }

    /// As the verb itself would at its start.
    fn check(&self, entry: &NewEntry, matches: &ArgMatches) -> Result<()> {
        let unset = entry.inherited.iter().find(|name| entry.env.iter().all(|(given, _)| given != *name));
        if let Some(name) = unset.filter(|_| self.editor == Editor::ClaudeDesktop) {
            warn(&format!("Claude Desktop will not pass {name} on from your shell; give it with --env {name}=VALUE"));
        }
        let (Command::Bridge(verb) | Command::Run(RunArgs { verb: Some(verb), .. })) =
            Cli::from_arg_matches(matches)?.command
        else {
            return Err(usage(VERBS));
        };
        match verb.into_plan() {
            // The editor's variables may be others than ours.
            Err(error) if !self.env.is_empty() || !entry.inherited.is_empty() || self.args.concat().contains("${") => {
                warn(&format!("with this shell's variables, the bridge would not start: {error:#}"));
                Ok(())
            }
            plan => plan.map(drop),
        }
    }

    fn variables(&self, flags: &ArgMatches) -> Result<Vec<(String, String)>> {
        let mut variables = BTreeMap::new();
        // Started from the desktop, it lacks the shell's PATH, and would find no npx or uvx.
        if self.editor == Editor::ClaudeDesktop && cfg!(unix) && (has(flags, "command") || has(flags, "servers")) {
            variables.extend(std::env::var("PATH").map(|folders| ("PATH".to_owned(), folders)));
        }
        for assignment in &self.env {
            let pair = assignment.split_once('=').filter(|(name, _)| is_variable_name(name));
            let (name, value) = pair.ok_or_else(|| usage("an --env must look like NAME=VALUE"))?;
            variables.insert(name.into(), value.into());
        }
        Ok(Vec::from_iter(variables))
    }
}

/// The verb, also behind `run`, with its flags. An editor speaks to what it starts over stdio.
fn stdio_verb(matches: &ArgMatches) -> Result<(&str, &ArgMatches)> {
    match matches.subcommand() {
        Some(("run", run)) => stdio_verb(run),
        Some(("connect", flags)) if has(flags, "port") || has(flags, "client") => {
            Err(usage("the editor is the client, on stdio; leave out --port and the client's command"))
        }
        Some(verb @ ("connect" | "stdio", _)) => Ok(verb),
        _ => Err(usage(VERBS)),
    }
}

fn has(flags: &ArgMatches, id: &str) -> bool {
    flags.ids().any(|given| given == id)
}

/// As a name. There is none under --servers, or if the editor or the bridge is to fill the URL in.
fn host_in(flags: &ArgMatches, args: &[String]) -> Result<Option<String>> {
    match URL_ARGUMENTS.iter().find_map(|id| flags.get_one::<String>(id)) {
        Some(url) if args.iter().any(|word| word.contains("${") && filled_in(word).ends_with(url)) => Ok(None),
        Some(url) => {
            let url = web_url(url).ok_or_else(|| usage("the URL must begin with http:// or https://"))?;
            let words = url.host_str().unwrap_or_default().split(|letter: char| !letter.is_ascii_alphanumeric());
            Ok(Some(Vec::from_iter(words.filter(|word| !word.is_empty())).join("-")).filter(|name| !name.is_empty()))
        }
        None if has(flags, "servers") => Ok(None),
        None => Err(usage("connect needs a URL, or --servers FILE")),
    }
}

/// Only to check the arguments. What a `${…}` stands for may not be known until the editor runs them.
fn filled_in(word: &str) -> String {
    let value = |found: &Captures| variable(&found[1]).unwrap_or("1".into());
    REFERENCE.replace_all(word, value).into_owned()
}

/// A list of servers may also have `${env:NAME}` and `${NAME:-DEFAULT}`.
fn references<'a>(texts: impl Iterator<Item = &'a String>) -> Vec<String> {
    let name = |found: Captures| found[1].trim_start_matches("env:").split(":-").next().map(str::to_owned);
    let names = texts.flat_map(|text| REFERENCE.captures_iter(text)).filter_map(name);
    Vec::from_iter(BTreeSet::from_iter(names.filter(|name| is_variable_name(name))))
}

/// Claude Code and Codex take no other names, and it becomes part of the backup's.
fn entry_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && (1..=64).contains(&text.len()) {
        Ok(text.into())
    } else {
        Err("use up to 64 letters, digits, - and _")
    }
}
