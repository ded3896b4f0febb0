//! Looks for a document under the other forms of an id that found none. A sample cannot show every type of `_id`.

use std::sync::Arc;

use bson::Bson;

use super::calls::{Answer, ToolRequest};
use super::known_fields::KnownFields;
use super::repair::convert;
use super::tool_input::argument;
use crate::agent::mcp::Call;
use crate::api::dispatch::{Api, ApiCall};
use crate::base::ejson;
use crate::base::error::{ErrorCode, Result};
use crate::base::ids::{equivalents, lookalikes};
use crate::model::schema::FieldType;

/// The outcome of `call` for the first other id that names a document, after `asked` has named none.
pub(super) async fn try_each(
    api: &Arc<Api>,
    asked: &ApiCall,
    call: &Call,
    known: &KnownFields,
) -> Option<Result<Answer>> {
    let tried = asked.request.arguments.as_ref()?.id()?;
    let mut seen = vec![tried.clone()];
    for id in candidates(call, tried, api.settings.limits.max_depth) {
        if seen.contains(&id) {
            continue;
        }
        seen.push(id.clone());
        let Ok(request) =
            ToolRequest::read(&api.settings, &api.extensions, &asked.principal, call, known, Some(id))
        else {
            continue;
        };
        if api.authorize(&request.call).is_ok() {
            match request.run(api).await {
                Err(error) if error.code() == ErrorCode::NotFound => {}
                outcome => return Some(outcome),
            }
        }
    }
    None
}

/// A write converts only text, and never to a number: once the one is deleted, a repeat would delete the other.
fn candidates(call: &Call, tried: &Bson, max_depth: usize) -> Vec<Bson> {
    let Ok(Some(given)) = argument(call, "id", max_depth) else { return Vec::new() };
    let mut ids = vec![given.clone()];
    if call.action.writes {
        ids.extend(equivalents(&given).into_iter().filter(|_| given.as_str().is_some()));
    } else {
        ids.extend(lookalikes(&given).into_iter().chain(lookalikes(tried)));
        ids.extend(given.as_str().and_then(|text| ejson::parse(text, max_depth).ok()));
        ids.extend(convert(&given, FieldType::Date));
    }
    ids
}
