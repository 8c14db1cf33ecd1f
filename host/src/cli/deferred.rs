//! Defines a verb's flags only when that verb is used. All verbs together have about a thousand, which slows the start.

use clap::{ArgMatches, Args, Command, Error, FromArgMatches};

use super::{home, other_bridges};

/// Call [`Command::build`] before you look at the flags of a verb that was not parsed.
pub(crate) struct Deferred<A>(pub(crate) Box<A>);

impl<A: Args> Args for Deferred<A> {
    fn augment_args(verb: Command) -> Command {
        verb.defer(|verb| {
            // The doc comment of a group of flags would replace it.
            let about = verb.get_about().cloned().unwrap_or_default();
            other_bridges::adapt(home::expand_in(A::augment_args(verb))).about(about).long_about(None)
        })
    }

    fn augment_args_for_update(verb: Command) -> Command {
        Self::augment_args(verb)
    }
}

impl<A: FromArgMatches> FromArgMatches for Deferred<A> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        Self::from_arg_matches_mut(&mut matches.clone())
    }

    fn from_arg_matches_mut(matches: &mut ArgMatches) -> Result<Self, Error> {
        A::from_arg_matches_mut(matches).map(Box::new).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        self.0.update_from_arg_matches(matches)
    }
}
