//! Cuts a text into words, and those down to stems, so that "created files" meets `createFile`.

/// They say nothing of what a tool does.
const STOP_WORDS: &str = " a about an and any are as at be by can could do does for from have how i in into is it its \
    me my of on or our please some that the their this to us want was we what when where which with would you your ";
/// Each ending, with what takes its place. The first that fits counts, in each of these rounds.
const ENDINGS: [&[(&str, &str)]; 3] = [
    &[("sses", "ss"), ("ies", "y"), ("ss", "ss"), ("us", "us"), ("is", "is"), ("s", "")],
    &[("ied", "y"), ("eed", "eed"), ("ing", ""), ("ed", "")],
    &[("ization", "iz"), ("ation", "at"), ("tion", "t"), ("ssion", "ss"), ("ment", ""), ("ly", ""), ("e", "")],
];
const SHORTEST_STEM: usize = 3;

pub(super) fn stems(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric()).flat_map(split_humps).map(str::to_ascii_lowercase);
    let is_stop_word = |word: &String| word.len() <= 6 && STOP_WORDS.split(' ').any(|stop| stop == word);
    words.filter(move |word| !is_stop_word(word)).map(stem)
}

/// `getURLs` is `get` and `URLs`.
fn split_humps(mut word: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        let (first, rest) = word.split_at(word.as_bytes().windows(2).position(is_hump).map_or(word.len(), |at| at + 1));
        word = rest;
        (!first.is_empty()).then_some(first)
    })
}

fn stem(mut word: String) -> String {
    for round in ENDINGS {
        let shortened = round.iter().find_map(|(ending, instead)| Some((word.strip_suffix(ending)?, instead)));
        if let Some((start, instead)) =
            shortened.filter(|(start, instead)| start.len() + instead.len() >= SHORTEST_STEM)
        {
            word = format!("{start}{instead}");
        }
    }
    // As in "committed" and "logging".
    if matches!(word.as_bytes(), [_, _, .., one, other] if one == other && one.is_ascii_alphabetic() && !b"ls".contains(one))
    {
        word.pop();
    }
    word
}

#[cfg(test)]
mod tests {
    use super::stems;

    #[test]
    fn the_forms_of_a_word_have_one_stem() {
        for forms in [
            "create creates created creating creation",
            "commit commits committed",
            "directory directories",
            "branch branches",
            "add adds added",
            "delete deletion",
        ] {
            let found = Vec::from_iter(stems(forms));
            assert!(found.iter().all(|stem| *stem == found[0]), "{found:?}");
        }
        assert_eq!(
            Vec::from_iter(stems("Show me the git__getPullRequest status")),
            ["show", "git", "get", "pull", "request", "status"]
        );
    }
}
