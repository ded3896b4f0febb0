//! Ranks resources by BM25 over their names, descriptions and fields.

use std::collections::HashMap;
use std::sync::Arc;

use super::McpResource;

const NAME_WEIGHT: f32 = 3.0;
const DESCRIPTION_WEIGHT: f32 = 1.5;
const SATURATION: f32 = 1.2;
const LENGTH_BIAS: f32 = 0.5;
const MAX_QUERY_WORDS: usize = 16;
const STOP_WORDS: [&str; 16] =
    ["a", "an", "the", "of", "for", "to", "in", "on", "by", "and", "or", "with", "is", "are", "all", "what"];

/// For each word, the resources that have it and how strongly.
pub(super) struct Index {
    postings: HashMap<String, Vec<(usize, f32)>>,
    resources: usize,
}

impl Index {
    pub fn new(resources: &[Arc<McpResource>]) -> Self {
        let weigh = |resource: &Arc<McpResource>| {
            let path = percent_encoding::percent_decode_str(resource.path())
                .decode_utf8_lossy()
                .replace("/_aggrs", "")
                .replace("/_streams", "");
            let (parents, name) = path.rsplit_once('/').unwrap_or(("", &path));
            let texts = [
                (name, NAME_WEIGHT),
                (parents, 1.0),
                (&resource.description, DESCRIPTION_WEIGHT),
                (&resource.kind, 0.5),
            ];
            let mut weights: HashMap<String, f32> = HashMap::new();
            for (text, weight) in
                texts.into_iter().chain(resource.keywords.iter().map(|field| (field.as_str(), 1.0)))
            {
                words(text).for_each(|word| *weights.entry(word).or_default() += weight);
            }
            // People often type `purchaseOrders` as one word.
            weights.entry(singular(&name.to_lowercase().replace(['-', '_'], ""))).or_insert(NAME_WEIGHT);
            weights
        };
        let documents: Vec<HashMap<String, f32>> = resources.iter().map(weigh).collect();
        let usual_length =
            documents.iter().map(HashMap::len).sum::<usize>() as f32 / documents.len().max(1) as f32;
        let mut postings: HashMap<String, Vec<(usize, f32)>> = HashMap::new();
        for (position, weights) in documents.into_iter().enumerate() {
            let damping =
                SATURATION * (1.0 - LENGTH_BIAS + LENGTH_BIAS * weights.len() as f32 / usual_length);
            weights.into_iter().for_each(|(word, weight)| {
                postings.entry(word).or_default().push((position, weight / (weight + damping)))
            });
        }
        Self { postings, resources: resources.len() }
    }

    /// The positions of the resources that match, the best first.
    pub fn search(&self, query: &str) -> Vec<usize> {
        let mut scores = vec![0.0_f32; self.resources];
        for word in words(query).take(MAX_QUERY_WORDS) {
            let exact = self.postings.get(&word);
            let near = self
                .postings
                .iter()
                .filter_map(|(known, postings)| Some((postings, closeness(&word, known, exact.is_none())?)));
            let matches: Vec<_> = exact.map(|postings| (postings, 1.0)).into_iter().chain(near).collect();
            // One rarity for all its forms, so that a rare near miss does not outrank the word itself.
            let having =
                matches.iter().map(|(postings, _)| postings.len()).sum::<usize>().min(self.resources) as f32;
            let rarity = (1.0 + (self.resources as f32 - having + 0.5) / (having + 0.5)).ln();
            let mut best = vec![0.0_f32; self.resources];
            for (postings, closeness) in matches {
                postings.iter().for_each(|&(position, strength)| {
                    best[position] = best[position].max(strength * closeness)
                });
            }
            scores.iter_mut().zip(best).for_each(|(score, best)| *score += best * rarity);
        }
        let mut ranked: Vec<usize> = (0..self.resources).filter(|position| scores[*position] > 0.0).collect();
        ranked.sort_by(|one, other| scores[*other].total_cmp(&scores[*one]));
        ranked
    }
}

/// How well `known` stands in for `word`: as its completion or, if `word` is unknown, as its correction.
fn closeness(word: &str, known: &str, forgive_typos: bool) -> Option<f32> {
    // Scripts without spaces have whole phrases as words.
    if word != known
        && word.len() >= 3
        && (known.starts_with(word) || (!word.is_ascii() && known.contains(word)))
    {
        return Some(0.5);
    }
    let allowed = if word.len() >= 8 { 2 } else { usize::from(word.len() >= 4) };
    if !forgive_typos || allowed == 0 || word.len().abs_diff(known.len()) > allowed {
        return None;
    }
    if strsim::osa_distance(word, known) <= allowed { Some(0.7) } else { None }
}

/// Lower-case singular words. `lowStockItems` and `low-stock item` give the same.
fn words(text: &str) -> impl Iterator<Item = String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for (index, letter) in text.char_indices() {
        // The `L` of `HTTPLogs`, but not the `U` of `SKUs`.
        let leads_word =
            || text[index..].chars().skip(1).take(2).filter(|next| next.is_lowercase()).count() == 2;
        if (letter.is_uppercase() && (previous.is_lowercase() || leads_word()))
            || letter.is_numeric() != previous.is_numeric()
        {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
        previous = letter;
    }
    let split = spaced
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty() && !STOP_WORDS.contains(word));
    split.map(singular).collect::<Vec<_>>().into_iter()
}

fn singular(word: &str) -> String {
    let stem = if word.len() > 3 && !["ss", "us"].iter().any(|ending| word.ends_with(ending)) {
        word.strip_suffix('s').unwrap_or(word)
    } else {
        word
    };
    // `category` and `categories`, `box` and `boxes`, and `movie` and `movies` each meet at one stem.
    match (stem.strip_suffix("ie"), stem.strip_suffix('e')) {
        (Some(root), _) if root.len() > 1 => format!("{root}y"),
        (_, Some(root)) if root.len() > 2 && root.ends_with(['s', 'x', 'z', 'h']) => root.to_owned(),
        _ => stem.to_owned(),
    }
}
