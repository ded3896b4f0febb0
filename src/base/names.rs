//! The words in the name of a field or a collection.

/// The lower-case words of a name in any of the usual styles.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for letter in name.chars() {
        if !letter.is_alphabetic() || (letter.is_uppercase() && after_lowercase) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase().filter(|letter| letter.is_alphabetic()));
        after_lowercase = letter.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// An English plural's singular, near enough to compare names by.
pub(crate) fn singular(word: &str) -> String {
    let endings = [
        ("ies", "y"),
        ("sses", "ss"),
        ("xes", "x"),
        ("ches", "ch"),
        ("tuses", "tus"),
        ("ss", "ss"),
        ("us", "us"),
        ("s", ""),
    ];
    let shortened =
        endings.iter().find_map(|(plural, one)| Some(format!("{}{one}", word.strip_suffix(plural)?)));
    shortened.unwrap_or_else(|| word.to_owned())
}
