//! What a query asks for. People and tools have different words for the commonest acts and things.

use super::words::stems;

const MAX_QUERY_WORDS: usize = 64;
/// How much a word counts that the query does not have itself.
const RELATED_WEIGHT: f32 = 0.6;

/// What people say, and what tools call it.
const RELATED: &[(&str, &str)] = &[
    ("make new open start add raise submit record", "create"),
    ("remove erase forget drop wipe clear discard", "delete"),
    ("find look locate lookup query grep", "search"),
    ("show view see display fetch print say check", "get read list"),
    ("save store put overwrite", "write create"),
    ("change modify fix replace edit", "edit update"),
    ("send tell announce notify say", "post send message"),
    ("rename", "move"),
    ("run launch", "execute"),
    ("remember recall forget know", "memory"),
    ("link connect relationship", "relation"),
    ("folder dir", "directory"),
    ("picture photo screenshot png jpg", "image"),
    ("doc document txt md json yaml csv pdf", "file"),
    ("repo project", "repository"),
    ("pr", "pull request"),
    ("mr", "merge request"),
    ("bug ticket", "issue"),
    ("ci build", "status check"),
    ("db", "database"),
    ("mail", "email"),
    ("meeting appointment", "event calendar"),
    ("chat said conversation", "message channel"),
    ("people person member account", "user"),
    ("website site link", "url page"),
    ("latitude longitude gps", "coordinates"),
    ("near nearby", "place location"),
    ("route drive walk far", "directions distance"),
];

/// Each stem once, with its weight.
pub(super) fn of(query: &str) -> Vec<(String, f32)> {
    let own = Vec::from_iter(stems(query).take(MAX_QUERY_WORDS));
    let groups = RELATED.iter().filter(|(said, _)| stems(said).any(|stem| own.contains(&stem)));
    let related = groups.flat_map(|(_, meant)| stems(meant)).map(|stem| (stem, RELATED_WEIGHT));
    let mut terms: Vec<(String, f32)> = Vec::new();
    for term in own.iter().map(|stem| (stem.clone(), 1.0)).chain(related) {
        terms.extend(terms.iter().all(|(stem, _)| *stem != term.0).then_some(term));
    }
    terms
}
