//! Requests and their answers, written down as text.

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::CHOSEN_ID_PREFIX;
use crate::support::{Agent, Caller, Reply};

const HEADERS: [&str; 8] = [
    "content-type",
    "location",
    "etag",
    "allow",
    "www-authenticate",
    "x-total-count",
    "x-count-strategy",
    "x-next-cursor",
];

/// Each request on a line that starts with `>`, and then its answer with the keys in the order that they came in.
#[derive(Default)]
pub struct Transcript(String);

impl Transcript {
    pub fn add(&mut self, request: &str, answer: &str) {
        self.0.push_str(&format!("> {request}\n{answer}\n\n"));
    }

    /// Adds a long answer, indented so that a diff is readable.
    pub fn add_indented(&mut self, request: &str, answer: &Value) {
        self.add(request, &format!("{answer:#}"));
    }

    /// Calls a tool for each line of `table`, and gives the last answer.
    ///
    /// A line is `RESOURCE ACTION ARGS` with an optional ` | FURTHER_INPUT`, or else the tool's whole input.
    pub async fn tools(&mut self, agent: &Agent, tool: &str, table: &str) -> Value {
        let mut answer = Value::Null;
        for line in lines(table) {
            let call = json!({"name": tool, "arguments": input_of(line)});
            let result = agent.rpc("tools/call", call).await.unwrap();
            let text = result["content"][0]["text"].as_str().unwrap();
            let mark = if result["isError"] == true { "isError " } else { "" };
            self.add(&format!("{tool} {line}"), &format!("{mark}{text}"));
            answer = parse(text);
        }
        answer
    }

    /// Makes a JSON-RPC call for each line of `table`, which is `METHOD PARAMS`.
    pub async fn rpcs(&mut self, agent: &Agent, table: &str) {
        for line in lines(table) {
            let (method, params) = line.split_once(' ').unwrap();
            match agent.rpc(method, parse(params)).await {
                Ok(result) => self.add_indented(line, &result),
                Err(error) => self.add(line, &format!("error {error}")),
            }
        }
    }

    /// Sends a request for each line of `table`, and gives the last reply.
    ///
    /// A line is `METHOD PATH`, and then any of ` | name: value` for a header and ` | BODY`.
    pub async fn requests(&mut self, caller: &Caller, table: &str) -> Reply {
        let mut last = None;
        for line in lines(table) {
            let mut parts = line.split(" | ");
            let (method, path) = parts.next().unwrap().split_once(' ').unwrap();
            let mut request =
                caller.request(method.parse().unwrap(), path).header("content-type", "application/json");
            for part in parts {
                request = match part.split_once(": ").filter(|_| part.starts_with(char::is_alphabetic)) {
                    Some((name, value)) => request.header(name, value),
                    None => request.body(part.to_owned()),
                };
            }
            let reply = request.await;
            let mut answer = vec![reply.status.to_string()];
            answer.extend(HEADERS.iter().filter_map(|name| Some(format!("{name}: {}", reply.header(name)?))));
            answer.push(reply.text.clone());
            self.add(line, answer.join("\n").trim_end());
            last = Some(reply);
        }
        last.expect("a request in the table")
    }

    /// Compares the transcript with `expected/{name}.snap`, and starts a new one.
    pub fn assert_matches(&mut self, name: &str) {
        let text = without_what_varies(std::mem::take(&mut self.0));
        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path("expected");
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.bind(|| insta::assert_snapshot!(name, text));
    }
}

fn lines(table: &str) -> impl Iterator<Item = &str> {
    table.lines().map(str::trim).filter(|line| !line.is_empty())
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn input_of(line: &str) -> Value {
    if line.starts_with('{') {
        return parse(line);
    }
    let (call, further) = line.split_once(" | ").unwrap_or((line, "{}"));
    let words: Vec<&str> = call.splitn(3, ' ').collect();
    let mut input = json!({"resource": words[0], "action": words[1], "args": parse(words[2])});
    input.as_object_mut().unwrap().append(parse(further).as_object_mut().unwrap());
    input
}

fn without_what_varies(mut text: String) -> String {
    for (pattern, replacement) in [
        (r"127\.0\.0\.1:\d+", "127.0.0.1:[port]"),
        (r"log id [0-9a-f]{12}", "log id [id]"),
        // MongoDB 6.0 has an older library for patterns.
        (r"invalid: missing \)", "invalid: missing closing parenthesis"),
        (r#"((?:cursor|Cursor|confirm)\\?(?:": ?|: |=|":\\)"?)[\w-]{38,}"#, "$1[sealed]"),
        (r#"("at": ?")\d{4}-[^"]+"#, "$1[time]"),
    ] {
        text = Regex::new(pattern).unwrap().replace_all(&text, replacement).into_owned();
    }
    let generated = |found: &Captures| {
        if found[0].starts_with(CHOSEN_ID_PREFIX) { found[0].to_owned() } else { "[oid]".to_owned() }
    };
    Regex::new(r"\b[0-9a-f]{24}\b").unwrap().replace_all(&text, generated).into_owned()
}
