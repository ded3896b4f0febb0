//! A descriptor as a command for a POSIX shell.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

const PLACEHOLDER: &str = "<token>";

/// What `how_to_call` prints.
#[derive(Deserialize)]
pub(super) struct Descriptor {
    method: String,
    url: String,
    headers: IndexMap<String, String>,
    body: Option<Value>,
}

impl Descriptor {
    /// The shell expands nothing in it but `$TOKEN`.
    pub fn curl(&self) -> String {
        let mut lines = vec![format!("curl --globoff -X {} {}", quoted(&self.method), quoted(&self.url))];
        for (name, value) in &self.headers {
            let header = format!("{name}: {value}");
            lines.push(match header.strip_suffix(PLACEHOLDER) {
                Some(start) => format!("-H {}\"$TOKEN\"", quoted(start)),
                None => format!("-H {}", quoted(&header)),
            });
        }
        if let Some(body) = &self.body {
            lines.push(format!("--data-raw {}", quoted(&body.to_string())));
        }
        lines.join(" \\\n  ")
    }
}

fn quoted(text: &str) -> String {
    let is_word = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if is_word { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
