//! `subscribe` on a stored change stream: its events, over a WebSocket or as Server-Sent Events.

use http::HeaderValue;
use http::header::{ACCEPT, UPGRADE};

use super::prelude::*;
use super::shared::{Audience, Variables, stream_description};
use crate::api::input::Parameters;
use crate::exec::streams::LAST_EVENT_ID;
use crate::model::metadata::StoredPipeline;

#[derive(Clone, Debug, Default)]
pub(crate) struct Subscribe {
    variables: Variables,
    audience: Audience,
    /// The id of the last event that the caller saw.
    after: Option<String>,
}

impl Subscribe {
    pub const EVENT_STREAM: &str = "text/event-stream";

    /// The action of the stream `uri`.
    pub fn describe(uri: &str, stream: &StoredPipeline) -> Action {
        let replies = || {
            let content = Some((Self::EVENT_STREAM, json!({ "type": "string" })));
            vec![
                HttpReply::empty("101", "A WebSocket of events"),
                HttpReply { status: "200", description: "Events", content },
            ]
        };
        Action { replies, ..stream_description(Self::NAME, uri, stream) }.with_description(
            "A WebSocket or SSE connection, from how_to_call. Tools cannot run it; use `poll`.",
        )
    }
}

impl ApiAction for Subscribe {
    const NAME: &str = "subscribe";
    const METHOD: Method = Method::GET;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        let (variables, audience) = (Variables::read(input, context)?, Audience::read(input, context)?);
        let after = input.http_only(|Parameters { request, .. }| {
            let is_push = request.header(UPGRADE).is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket"))
                || request.header(ACCEPT).is_some_and(|types| types.contains(Self::EVENT_STREAM));
            if !is_push {
                return Err(Error::invalid(
                    "Open a change stream with a WebSocket, with Accept: text/event-stream, or with ?poll=SECONDS",
                ));
            }
            Ok(request.header("last-event-id").or(request.parameter(LAST_EVENT_ID)).map(str::to_owned))
        })?;
        Ok(Self { variables, audience, after })
    }

    fn print(&self, request: &mut HttpRequest) {
        self.variables.print(request);
        self.audience.print(request);
        // Permissions judge either transport as this one.
        request.headers.insert(ACCEPT, HeaderValue::from_static(Self::EVENT_STREAM));
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        let stream = grant.watch(&context.namespace()?, &self.variables.into_invocation(context)?)?;
        Ok(Operation::Follow { stream, audience: self.audience.into_value(), after: self.after })
    }

    fn restheart_serves(&self) -> bool {
        true
    }
}
