//! BM25, over a tool's name, title and description, and its parameters.

use super::terms;
use super::words::stems;
use crate::json::Json;

/// How soon a repeated word stops counting, and how much a long text is marked down. These are the usual values.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// How many times a word counts in each field.
const FIELDS: [(&str, f32); 3] = [("name", 3.0), ("title", 1.0), ("description", 1.0)];
const PARAMETER_WEIGHT: f32 = 0.3;

/// The best first, and none that shares no word with the query. Equals keep their order.
pub(super) fn best<'a>(query: &str, tools: &[&'a str], limit: usize) -> Vec<&'a str> {
    let (terms, weights): (Vec<_>, Vec<_>) = terms::of(query).into_iter().unzip();
    let counted = Vec::from_iter(tools.iter().map(|tool| count(Json::trusted(tool), &terms)));
    let total = tools.len() as f32;
    let mean_length = (counted.iter().map(|(length, _)| length).sum::<f32>() / total).max(1.0);
    let rarity = Vec::from_iter((0..terms.len()).map(|term| {
        let having = counted.iter().filter(|(_, counts)| counts[term] > 0.0).count() as f32;
        weights[term] * (1.0 + (total - having + 0.5) / (having + 0.5)).ln()
    }));
    let mut scores = Vec::from_iter(counted.iter().map(|(length, counts)| {
        let damping = K1 * (1.0 - B + B * length / mean_length);
        counts.iter().zip(&rarity).map(|(count, rarity)| rarity * count / (count + damping)).sum::<f32>()
    }));
    let next = || {
        let (place, score) = scores.iter_mut().enumerate().reduce(|best, it| if it.1 > best.1 { it } else { best })?;
        (std::mem::take(score) > 0.0).then_some(tools[place])
    };
    std::iter::from_fn(next).take(limit).collect()
}

/// A tool's length in words, and how often it has each term.
fn count(tool: Json, terms: &[String]) -> (f32, Vec<f32>) {
    let parameters = tool.at(&["inputSchema", "properties"]).into_iter().flat_map(Json::members);
    let parameters = parameters.flat_map(|(name, schema)| [Some(name), schema.get("description")]);
    let fields = FIELDS.map(|(key, weight)| (tool.get(key), weight));
    let (mut length, mut counts) = (0.0, vec![0.0; terms.len()]);
    for (text, weight) in fields.into_iter().chain(parameters.map(|text| (text, PARAMETER_WEIGHT))) {
        for stem in stems(&text.and_then(Json::as_str).unwrap_or_default()) {
            length += weight;
            terms.iter().position(|term| *term == stem).into_iter().for_each(|term| counts[term] += weight);
        }
    }
    (length, counts)
}
