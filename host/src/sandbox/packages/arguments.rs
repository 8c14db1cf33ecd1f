//! The options that stand before a launcher's package.

/// Those that a launcher takes, with spaces between them.
pub(super) struct Known {
    pub(super) switches: &'static str,
    pub(super) with_value: &'static str,
}

pub(super) struct Arguments<'a> {
    /// Each name, with its value unless it is a switch.
    pub(super) options: Vec<(&'a str, Option<&'a str>)>,
    /// The package, or the name of its program.
    pub(super) subject: &'a str,
    pub(super) rest: &'a [String],
}

impl Known {
    pub(super) fn split<'a>(&self, mut words: &'a [String]) -> Result<Arguments<'a>, String> {
        let has = |names: &str, name: &str| names.split_whitespace().any(|known| known == name);
        let mut options = Vec::new();
        loop {
            let (word, rest) = words.split_first().ok_or("no package is named")?;
            let (name, attached) = word.split_once('=').map_or((word.as_str(), None), |(name, it)| (name, Some(it)));
            words = rest;
            match (attached, rest.split_first()) {
                _ if !word.starts_with('-') => return Ok(Arguments { options, subject: word, rest }),
                _ if word == "--" => {}
                (None, Some((value, rest))) if has(self.with_value, name) => {
                    options.push((name, Some(value.as_str())));
                    words = rest;
                }
                _ if has(self.switches, name) || has(self.with_value, name) => options.push((name, attached)),
                _ => return Err(format!("the option {name} is not one that it knows")),
            }
        }
    }
}

impl<'a> Arguments<'a> {
    pub(super) fn values(&self, names: &[&str]) -> Vec<&'a str> {
        self.options.iter().filter(|(name, _)| names.contains(name)).filter_map(|(_, value)| *value).collect()
    }
}
