//! Tables of HTTP requests and their answers, one a line.
//!
//! ```text
//! as clerk
//! PATCH /shop/items/a If-Match:1f0c {qty: 2}  => 412 && empty
//! GET /shop/items?sort=qty                    => 200 && ids b a
//! ```
//!
//! A script starts as `admin`; `as nobody` sends no credentials. A line that starts with `=>`, `&&` or `..`
//! continues the one before. After the status come any of:
//!
//! | Check | The reply |
//! |---|---|
//! | `{…}` or `[…]`, in YAML | is this value, apart from each `_etag` |
//! | `ids a b` | is an array of documents with these ids |
//! | `says TEXT`, `lacks TEXT` | holds the text, or does not |
//! | `empty` | has no body |
//! | `header NAME END`, `no-header NAME` | has a header that ends so, or lacks it |

use serde_json::Value;

use super::{Caller, Node, Reply};

impl Node {
    /// Sends every request of `script` in order, then fails with all the answers that were wrong.
    pub async fn script(&self, script: &str) {
        let mut caller = self.admin();
        let mut failures = Vec::new();
        for line in statements(script) {
            if let Some(name) = line.strip_prefix("as ") {
                caller = if name == "nobody" { self.anonymous() } else { self.user(name) };
                continue;
            }
            let (request, checks) = line.rsplit_once(" => ").unwrap_or_else(|| panic!("no `=>` in {line}"));
            let reply = caller.send_line(request).await;
            if !checks.split(" && ").all(|check| holds(check.trim(), &reply)) {
                failures.push(format!("{line}\n    answered {} {:.600}", reply.status, reply.text));
            }
        }
        assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    }
}

impl Caller {
    /// Sends `METHOD PATH [Header:value…] [BODY]`. The body goes as typed, and is JSON unless a header says not.
    pub async fn send_line(&self, line: &str) -> Reply {
        let (method, rest) = first_word(line);
        let (path, mut rest) = first_word(rest);
        let mut request =
            self.request(method.parse().unwrap(), path).header("content-type", "application/json");
        while rest.starts_with(|letter: char| letter.is_ascii_uppercase()) {
            let (header, after) = first_word(rest);
            let (name, value) = header.split_once(':').expect("Header:value");
            request = request.header(name, value);
            rest = after;
        }
        request.body(rest.to_owned()).await
    }
}

fn statements(script: &str) -> Vec<String> {
    let mut statements: Vec<String> = Vec::new();
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match statements.last_mut() {
            Some(last) if ["=>", "&&", ".."].iter().any(|start| line.starts_with(start)) => {
                last.push(' ');
                last.push_str(line.trim_start_matches(".."));
            }
            _ => statements.push(line.to_owned()),
        }
    }
    statements
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    (word, rest.trim())
}

fn holds(check: &str, reply: &Reply) -> bool {
    let body = serde_json::from_str::<Value>(&reply.text).ok();
    match first_word(check) {
        ("empty", "") => reply.text.is_empty(),
        ("says", text) => reply.text.contains(text),
        ("lacks", text) => !reply.text.contains(text),
        ("no-header", name) => reply.header(name).is_none(),
        ("header", header) => {
            let (name, end) = first_word(header);
            reply.header(name).is_some_and(|value| value.ends_with(end))
        }
        ("ids", wanted) => body.as_ref().and_then(Value::as_array).is_some_and(|documents| {
            let ids = documents.iter().map(|document| document["_id"].to_string().replace('"', ""));
            ids.eq(wanted.split_whitespace())
        }),
        _ if check.starts_with(['{', '[']) => {
            let wanted = serde_saphyr::from_str(check).unwrap_or_else(|error| panic!("{check}: {error}"));
            body.map(without_etags) == Some(wanted)
        }
        _ => check.parse::<u16>().unwrap_or_else(|_| panic!("unknown check: {check}")) == reply.status,
    }
}

fn without_etags(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_etags).collect(),
        Value::Object(mut fields) => {
            fields.shift_remove("_etag");
            fields.into()
        }
        other => other,
    }
}
