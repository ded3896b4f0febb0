//! A reader of server-sent events.

use serde_json::Value;

use super::PATIENCE;

/// One event that carries data.
#[derive(Debug, Default)]
pub struct Event {
    pub id: Option<String>,
    pub name: Option<String>,
    pub data: String,
}

impl Event {
    fn parse(block: &str) -> Self {
        let mut event = Self::default();
        for (field, value) in block.lines().filter_map(|line| line.split_once(':')) {
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field {
                "id" => event.id = Some(value.to_owned()),
                "event" => event.name = Some(value.to_owned()),
                "data" => event.data.push_str(value),
                _ => {}
            }
        }
        event
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.data).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// An open `text/event-stream` response.
pub struct EventStream {
    response: reqwest::Response,
    unread: Vec<u8>,
    /// How much of `unread` is known to hold no end of an event.
    searched: usize,
}

impl EventStream {
    pub fn new(response: reqwest::Response) -> Self {
        Self { response, unread: Vec::new(), searched: 0 }
    }

    /// The next event with data, or `None` once the stream has ended. Silence fails the test.
    pub async fn next(&mut self) -> Option<Event> {
        tokio::time::timeout(PATIENCE, self.read()).await.expect("an event, or the end of the stream")
    }

    /// Like `next`, but waits for ever.
    pub async fn read(&mut self) -> Option<Event> {
        loop {
            while let Some(end) = self.unread[self.searched..].windows(2).position(|pair| pair == b"\n\n") {
                let block: Vec<u8> =
                    self.unread.drain(..std::mem::take(&mut self.searched) + end + 2).collect();
                let event = Event::parse(str::from_utf8(&block).unwrap());
                if !event.data.is_empty() {
                    return Some(event);
                }
            }
            self.searched = self.unread.len().saturating_sub(1);
            self.unread.extend(self.response.chunk().await.ok()??);
        }
    }
}
