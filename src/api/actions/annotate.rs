//! `annotate`: leaves a note on a collection, for other agents.

use bson::doc;

use super::prelude::*;
use crate::config::settings::Settings;
use crate::model::block::McpBlock;
use crate::model::note::Note;
use crate::request::operation::Annotate;

#[derive(Clone, Debug)]
pub(crate) struct AddNote {
    note: String,
}

impl CollectionAction for AddNote {
    const PLACE: Place = Place::Notes;
    const JUDGED_AS: Option<(Method, Place)> = Some((Method::PATCH, Place::AnyDocument));

    fn params() -> Vec<(&'static str, Param)> {
        let note = Param::new(ParamType::String).with_description("A short note for other agents").required();
        vec![("note", Param { carrier: Carrier::BodyField, ..note })]
    }

    fn replies() -> Vec<HttpReply> {
        vec![HttpReply::empty("2XX", "The note is stored")]
    }

    fn why_off(_: &McpBlock, settings: &Settings) -> Option<&'static str> {
        if settings.mcp.annotations { None } else { Some("The setting mcp.annotations is off.") }
    }
}

impl ApiAction for AddNote {
    const NAME: &str = "annotate";
    const METHOD: Method = Method::POST;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        if !context.settings.mcp.annotations || context.collection()?.mcp.is_none() {
            return Err(Error::forbidden(
                "Notes need the setting mcp.annotations, and a collection that has opted in",
            ));
        }
        Ok(Self { note: input.body()?.get_str("note").unwrap_or_default().to_owned() })
    }

    fn print(&self, request: &mut HttpRequest) {
        request.set_body(doc! { "note": &self.note }.into());
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        let text = self.note.trim().to_owned();
        if text.is_empty() {
            return Err(Error::invalid("`note` must be text that is not empty"));
        }
        if text.len() > Note::MAX_BYTES {
            return Err(Error::limit(format!("A note may have at most {} bytes", Note::MAX_BYTES)));
        }
        Ok(Operation::Annotate(grant.permit(Annotate { ns: context.namespace()?, text })))
    }

    fn report(written: &Written, max_bytes: usize) -> Report {
        Report::inserted(written, max_bytes)
    }
}
