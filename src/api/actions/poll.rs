//! `poll` on a stored change stream: the events since a cursor.

use std::time::Duration;

use super::prelude::*;
use super::shared::{Audience, Variables, stream_description};
use crate::model::metadata::StoredPipeline;
use crate::request::operation::Poll;

const USUAL_EVENTS: u32 = 50;

#[derive(Clone, Debug)]
pub(crate) struct PollStream {
    variables: Variables,
    audience: Audience,
    wait_seconds: u32,
    max_events: Option<u32>,
    cursor: Option<String>,
}

impl PollStream {
    /// The action of the stream `uri`.
    pub fn describe(uri: &str, stream: &StoredPipeline) -> Action {
        let carrier = Carrier::Parameter {
            name: "poll",
            description: "Answer with the events so far, after waiting up to this many seconds for a first",
            schema: || json!({ "type": "integer" }),
        };
        let wait = Param::new(ParamType::Integer)
            .with_description("How long to wait for a first event: 0 (the default) to 25");
        Action { paged: true, ..stream_description(Self::NAME, uri, stream) }
            .with_description("The events since `cursor`. Without a cursor it starts now, so call it once before the changes that you want to see.")
            .with_param("wait_seconds", Param { carrier, ..wait })
            .with_param("max_events", Param::new(ParamType::Integer).with_description("Default 50"))
    }
}

impl ApiAction for PollStream {
    const NAME: &str = "poll";
    const METHOD: Method = Method::GET;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        Ok(Self {
            variables: Variables::read(input, context)?,
            audience: Audience::read(input, context)?,
            wait_seconds: input.wait_seconds()?,
            max_events: input.number("max_events", 1..=context.settings.limits.max_pagesize)?,
            cursor: input.cursor()?,
        })
    }

    fn print(&self, request: &mut HttpRequest) {
        self.variables.print(request);
        request.add("cursor", self.cursor.as_ref());
        self.audience.print(request);
        request.add("poll", Some(self.wait_seconds));
        request.add("max_events", self.max_events);
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        let poll = Poll {
            audience: self.audience.into_value(),
            cursor: self.cursor,
            wait: Duration::from_secs(self.wait_seconds.into()),
            max_events: self.max_events.unwrap_or(USUAL_EVENTS) as usize,
        };
        Ok(Operation::Poll(
            grant.watch(&context.namespace()?, &self.variables.into_invocation(context)?)?,
            poll,
        ))
    }
}
