//! Reads `WWW-Authenticate`. Servers forget commas and quotes, so neither is needed.

use std::collections::BTreeMap;

/// Those of the Bearer challenge in a list of challenges, by their names in lower case.
pub(super) fn parameters(mut text: &str) -> Option<BTreeMap<String, String>> {
    let (mut parameters, mut in_bearer) = (None, false);
    loop {
        text = text.trim_start_matches([' ', '\t', ',']);
        if text.is_empty() {
            return parameters;
        }
        let (name, rest) = text.split_at(text.find([' ', '\t', ',', '=']).unwrap_or(text.len()));
        let Some(rest) = rest.trim_ascii_start().strip_prefix('=') else {
            in_bearer = name.eq_ignore_ascii_case("bearer");
            parameters = parameters.or_else(|| in_bearer.then(BTreeMap::new));
            text = rest;
            continue;
        };
        let value;
        (value, text) = take_value(rest.trim_ascii_start());
        if let Some(parameters) = parameters.as_mut().filter(|_| in_bearer) {
            parameters.insert(name.to_ascii_lowercase(), value);
        }
    }
}

fn take_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([' ', '\t', ',']).unwrap_or(text.len()));
        return (value.to_owned(), rest);
    };
    let (mut value, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next().filter(|character| *character != '"') {
        value.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    (value, characters.as_str())
}
