//! Where the words of the command stood among the values of `--env-file`.

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, FromArgMatches};

/// It adds no flag, and only looks at how the others were matched.
pub(super) struct ArgPositions {
    env_files: Vec<usize>,
    words: Vec<usize>,
}

impl ArgPositions {
    /// All in the order in which they were typed, if each word directly follows a file or another such word.
    pub(super) fn merge(&self, env_files: Vec<PathBuf>, words: impl Iterator<Item = PathBuf>) -> Option<Vec<PathBuf>> {
        let mut all = Vec::from_iter(self.env_files.iter().zip(env_files).chain(self.words.iter().zip(words)));
        all.sort();
        let follows = |place: &usize| all.iter().any(|(before, _)| *before + 1 == *place);
        self.words.iter().all(follows).then(|| all.into_iter().map(|(_, file)| file).collect())
    }
}

impl Args for ArgPositions {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl FromArgMatches for ArgPositions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let positions = |id| matches.indices_of(id).into_iter().flatten().collect();
        Ok(Self { env_files: positions("env_file"), words: positions("command") })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|positions| *self = positions)
    }
}
