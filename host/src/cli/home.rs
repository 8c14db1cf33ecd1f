//! No shell reads an editor's config, so a leading `~` in a path is ours to expand.

use std::any::TypeId;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, Command};

pub(super) fn expand(path: impl Into<PathBuf>) -> PathBuf {
    let path = path.into();
    path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest))).unwrap_or(path)
}

/// For every argument that is a path, under every verb whose flags are defined.
pub(super) fn expand_in(command: Command) -> Command {
    let adapt = |arg: Arg| match arg.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
        true => arg.value_parser(PathBufValueParser::new().map(expand)),
        false => arg,
    };
    command.mut_args(adapt).mut_subcommands(expand_in)
}
