//! Mends YAML that was pasted from a web page or typed with the Option key held.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{Event, Parser};

/// They look like a space, and no parser takes them for one.
pub(crate) const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];

/// `text`, with a plain space for each no-break space that stands between keys and values rather than inside one.
pub(crate) fn with_plain_spaces(text: &str) -> Cow<'_, str> {
    if !text.contains(NO_BREAK_SPACES) {
        return text.into();
    }
    let lines = text.trim_start_matches('\u{feff}').split_inclusive('\n');
    let written: Vec<char> = lines.flat_map(with_plain_indent).collect();
    let mut plain = written.clone();
    for (index, letter) in plain.iter_mut().enumerate() {
        // Before `#`, a plain space would turn the rest of a value into a comment.
        if NO_BREAK_SPACES.contains(letter) && written.get(index + 1) != Some(&'#') {
            *letter = ' ';
        }
    }
    for event in Parser::new_from_str(&String::from_iter(&plain)) {
        let Ok((event, span)) = event else { return text.into() };
        let inside = span.start.index()..span.end.index();
        if let (Event::Scalar { .. }, Some(own)) = (event, written.get(inside.clone())) {
            plain[inside].copy_from_slice(own);
        }
    }
    String::from_iter(plain).into()
}

/// Indentation is never part of a value, even of one that takes several lines.
fn with_plain_indent(line: &str) -> impl Iterator<Item = char> {
    let rest = line.trim_start_matches(|letter| letter == ' ' || NO_BREAK_SPACES.contains(&letter));
    line[..line.len() - rest.len()].chars().map(|_| ' ').chain(rest.chars())
}
