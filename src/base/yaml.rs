//! Mends YAML that was pasted from a web page or typed with the Option key held.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{Event, Parser};

const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];

/// `text`, with a plain space for each no-break space that stands between keys and values rather than inside one.
pub(crate) fn with_plain_spaces(text: &str) -> Cow<'_, str> {
    if !text.contains(NO_BREAK_SPACES) {
        return text.into();
    }
    let written: Vec<char> = text.trim_start_matches('\u{feff}').chars().collect();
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
