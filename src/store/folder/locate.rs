//! Finds the line of a JSON path in YAML or JSON text.

use serde_saphyr::granit_parser::{Event, Parser};

use crate::base::document::path;

/// A container that the parser is inside.
struct Open {
    path: String,
    next: Next,
}

/// What a container's next node is.
enum Next {
    Element(usize),
    Key,
    ValueOf(String),
}

/// The line of `wanted`, such as `aggrs[0].mcp`, or of its nearest ancestor that the text has.
pub(super) fn line_of(text: &str, wanted: &str) -> usize {
    let wanted = wanted.replace('[', ".").replace(']', "");
    let mut open: Vec<Open> = Vec::new();
    let mut line = 1;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (name, opens) = match &event {
            Event::Scalar { value, .. } => (value.as_ref(), None),
            Event::Alias { .. } => ("", None),
            Event::MappingStart { .. } => ("", Some(Next::Key)),
            Event::SequenceStart { .. } => ("", Some(Next::Element(0))),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let (path, starts_here) = open.last_mut().map_or((String::new(), false), |parent| parent.step(name));
        // Ancestors come before their descendants, so the last match is the deepest.
        if starts_here && path::is_within(&wanted, &path) {
            line = span.start.line();
        }
        if let Some(next) = opens {
            open.push(Open { path, next });
        }
    }
    line
}

impl Open {
    /// Moves past one node. Returns its path, and whether that path starts at it: a value's starts at its key.
    fn step(&mut self, name: &str) -> (String, bool) {
        match std::mem::replace(&mut self.next, Next::Key) {
            Next::Element(index) => {
                self.next = Next::Element(index + 1);
                (path::join(&self.path, &index.to_string()), true)
            }
            Next::Key => {
                let path = path::join(&self.path, name);
                self.next = Next::ValueOf(path.clone());
                (path, true)
            }
            Next::ValueOf(path) => (path, false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::line_of;

    #[test]
    fn finds_a_path_or_its_nearest_ancestor() {
        let yaml =
            "# note\nmcp:\n  enabled: true\naggrs:\n  - uri: a\n  - uri: b\n    mcp:\n      params: {n: 1}\n";
        let json = "{\n\t\"roles\": [\n\t\t\"a\",\n\t\t\"b\"\n\t],\n\t\"predicate\": \"x\"\n}";
        let cases = [
            (yaml, "mcp.enabled", 3),
            (yaml, "mcp.description", 2),
            (yaml, "aggrs[1]", 6),
            (yaml, "aggrs[1].mcp.params.n.type", 8),
            (yaml, "streams", 1),
            (json, "roles[1]", 4),
            (json, "predicate", 6),
        ];
        for (text, path, line) in cases {
            assert_eq!(line_of(text, path), line, "{path}");
        }
    }
}
