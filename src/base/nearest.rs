//! Finds the name that a misspelt one most likely meant.

const MIN_SIMILARITY: f64 = 0.6;
/// Comparing costs the product of the lengths, and no real name is longer.
const MAX_BYTES: usize = 256;

/// The one of `names` that is closest to `given`, if any is close.
pub(crate) fn nearest<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if given.len() > MAX_BYTES {
        return None;
    }
    let given = given.to_lowercase();
    let scored = names.into_iter().map(|name| (similarity(&given, &name.to_lowercase()), name));
    let close = scored.filter(|(score, _)| *score >= MIN_SIMILARITY);
    close.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, name)| name)
}

fn similarity(given: &str, name: &str) -> f64 {
    let longest = given.chars().count().max(name.chars().count()).max(1);
    let spelling = 1.0 - strsim::osa_distance(given, name) as f64 / longest as f64;
    // `state` for `location.address.state`: the right name, with its parents left out.
    let names_the_leaf = name.strip_suffix(given).is_some_and(|parents| parents.ends_with(['.', '/', '_']));
    if names_the_leaf { spelling.max(0.9) } else { spelling }
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn finds_typos_and_leaves_but_not_strangers() {
        let names = ["quantity", "sku", "location.address.state"];
        assert_eq!(nearest("quantiy", names), Some("quantity"));
        assert_eq!(nearest("SKU", names), Some("sku"));
        assert_eq!(nearest("state", names), Some("location.address.state"));
        assert_eq!(nearest("colour", names), None);
    }
}
