//! `man-pages`: a page for the binary, and one for each verb.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::{Cli, NAME};

pub(crate) fn write_man_pages(folder: &Path) -> Result<()> {
    let mut definition = Cli::command();
    definition.build();
    let written = std::fs::create_dir_all(folder).and_then(|()| write(&definition, folder));
    written.with_context(|| format!("cannot write to {}", folder.display()))
}

fn write(command: &Command, folder: &Path) -> io::Result<()> {
    // clap_mangen describes only the flags of the short help, and its own synopsis lists every flag with no value.
    let mut page = command.clone().mut_args(|flag| flag.hide_short_help(false));
    let usage = page.render_usage().to_string().replace("Usage: ", "");
    Man::new(page.override_usage(usage)).source(format!("{NAME} {}", env!("CARGO_PKG_VERSION"))).generate_to(folder)?;
    command.get_subcommands().filter(|verb| !verb.is_hide_set()).try_for_each(|verb| write(verb, folder))
}
