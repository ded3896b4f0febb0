//! How much a stored value is like the text that somebody guessed for it.

use bson::Bson;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::base::ejson::dates;
use crate::base::names::singular;

/// From here up, two texts differ only in case, accents, punctuation or a plural.
pub(crate) const SAME_WORDS: f64 = 0.9;
/// Comparing costs the product of the lengths, so typos are looked for only in short text.
const MAX_TYPO_BYTES: usize = 100;
const MIN_SPELLING: f64 = 0.66;
const LEFT_OUT_OF_INITIALS: [&str; 5] = ["of", "the", "and", "for", "de"];

/// Text in lower case, without accents and punctuation.
struct Folded {
    words: Vec<String>,
    /// The words, run together.
    letters: String,
}

impl Folded {
    fn new(text: &str) -> Self {
        let plain: String =
            text.nfkd().filter(|letter| !is_combining_mark(*letter)).flat_map(char::to_lowercase).collect();
        let words: Vec<String> = plain
            .replace('ß', "ss")
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(str::to_owned)
            .collect();
        Self { letters: words.concat(), words }
    }

    fn has_initials(&self, initials: &str) -> bool {
        let spell = |skipped: &[&str]| {
            let words = self.words.iter().filter(|word| !skipped.contains(&word.as_str()));
            words.filter_map(|word| word.chars().next()).eq(initials.chars())
        };
        self.words.len() > 1 && (spell(&[]) || spell(&LEFT_OUT_OF_INITIALS))
    }

    /// Whether this is a code such as `HKG` for `Hong Kong`, or `F` for `female`.
    fn abbreviates(&self, long: &Self) -> bool {
        let mut rest = long.letters.chars();
        self.letters.len() <= 4
            && self.letters.chars().all(char::is_alphabetic)
            && self.letters.chars().next() == long.letters.chars().next()
            && self.letters.chars().all(|letter| rest.any(|next| next == letter))
    }

    /// How many of its words have a match among those of `other`.
    fn words_in(&self, other: &Self, matches: impl Fn(&str, &str) -> bool) -> usize {
        self.words.iter().filter(|word| other.words.iter().any(|theirs| matches(word, theirs))).count()
    }
}

/// Text to compare values with.
pub(crate) struct Guess {
    text: String,
    folded: Folded,
}

impl Guess {
    pub fn new(text: &str) -> Self {
        Self { text: text.trim().to_owned(), folded: Folded::new(text) }
    }

    /// From 0 to 1, or `None` if `value` is nothing like it.
    pub fn likeness(&self, value: &Bson) -> Option<f64> {
        let text = plain_text(value)?;
        if text == self.text {
            return Some(1.0);
        }
        let (guess, stored) = (&self.folded, &Folded::new(&text));
        if guess.letters.is_empty() || stored.letters.is_empty() {
            return if !self.text.is_empty() && text.contains(&self.text) { Some(0.5) } else { None };
        }
        let lengths = [guess.letters.len() as f64, stored.letters.len() as f64];
        let overlap = lengths[0].min(lengths[1]) / lengths[0].max(lengths[1]);
        let same_word = |one: &str, other: &str| one == other || singular(one) == singular(other);
        let near_word = |one: &str, other: &str| other.starts_with(one) || spelling(one, other) >= 0.75;
        let shared = guess.words_in(stored, same_word);
        let spelt = spelling(&guess.letters, &stored.letters);
        let signs = [
            (guess.letters == stored.letters, 0.97),
            (same_word(&guess.letters, &stored.letters), SAME_WORDS),
            (stored.has_initials(&guess.letters) || guess.has_initials(&stored.letters), 0.86),
            (stored.letters.starts_with(&guess.letters), 0.68 + 0.17 * overlap),
            (shared == guess.words.len(), 0.67 + 0.17 * overlap),
            (spelt >= MIN_SPELLING, 0.89 * spelt),
            (stored.words_in(guess, same_word) == stored.words.len(), 0.55 + 0.2 * overlap),
            (guess.words_in(stored, near_word) == guess.words.len(), 0.5 + 0.1 * overlap),
            (guess.letters.len() >= 3 && stored.letters.contains(&guess.letters), 0.45 + 0.1 * overlap),
            (stored.abbreviates(guess) || guess.abbreviates(stored), 0.35 + 0.1 * overlap),
            (shared * 2 >= guess.words.len(), 0.3 * shared as f64 / guess.words.len() as f64),
        ];
        signs.into_iter().filter(|(holds, _)| *holds).map(|(_, score)| score).max_by(f64::total_cmp)
    }
}

fn spelling(one: &str, other: &str) -> f64 {
    let longest = one.len().max(other.len());
    if longest > MAX_TYPO_BYTES || one.len().abs_diff(other.len()) * 2 > longest {
        return 0.0;
    }
    1.0 - strsim::osa_distance(one, other) as f64 / one.chars().count().max(other.chars().count()) as f64
}

/// A value that is no object or array, as a person would type it.
pub(crate) fn plain_text(value: &Bson) -> Option<String> {
    match value {
        Bson::String(text) => Some(text.clone()),
        Bson::Int32(_) | Bson::Int64(_) | Bson::Double(_) | Bson::Boolean(_) => Some(value.to_string()),
        Bson::Decimal128(number) => Some(number.to_string()),
        Bson::ObjectId(id) => Some(id.to_hex()),
        Bson::DateTime(date) => dates::format(*date),
        Bson::Binary(binary) => binary.to_uuid().ok().map(|uuid| uuid.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Guess;

    #[test]
    fn the_meant_value_is_the_nearest() {
        let stored = [
            "Animal",
            "Los Angeles",
            "Las Vegas",
            "São Paulo",
            "Lagos",
            "F",
            "HKG",
            "United States of America",
            "東京都",
        ];
        for (guess, meant) in [
            ("animals", Some("Animal")),
            ("LA", Some("Los Angeles")),
            ("sao paulo", Some("São Paulo")),
            ("Las Vgeas", Some("Las Vegas")),
            ("lag", Some("Lagos")),
            ("angeles", Some("Los Angeles")),
            ("female", Some("F")),
            ("Hong Kong", Some("HKG")),
            ("U.S.A.", Some("United States of America")),
            ("京都", Some("東京都")),
            ("Oslo", None),
        ] {
            let scored = stored
                .iter()
                .filter_map(|value| Some((Guess::new(guess).likeness(&(*value).into())?, *value)));
            assert_eq!(
                scored.max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, value)| value),
                meant,
                "{guess}"
            );
        }
    }
}
