//! `values`: the distinct values of a field, and how often each occurs.

use super::prelude::*;
use super::shared::{follows_query, refuse_beside};
use crate::config::settings::Settings;
use crate::model::block::McpBlock;
use crate::model::pipeline::value_stages;
use crate::request::operation::{Concerns, CountValues};

const USUAL_LIMIT: u32 = 20;
const MAX_LIKE_BYTES: usize = 200;

#[derive(Clone, Debug)]
pub(crate) struct Values {
    field: String,
    filter: Document,
    like: Option<String>,
    limit: Option<u32>,
    concerns: Concerns,
}

impl CollectionAction for Values {
    const PLACE: Place = Place::Itself;
    const SELECTOR: Option<&str> = Some("values");

    fn params() -> Vec<(&'static str, Param)> {
        let carrier = Carrier::Parameter {
            name: "values",
            description: "Answer with the distinct values of this field, and their counts",
            schema: || json!({ "type": "string" }),
        };
        vec![
            ("field", Param { carrier, ..Param::new(ParamType::String) }.required()),
            params::filter(),
            ("like", Param::new(ParamType::String)),
            ("limit", Param::new(ParamType::Integer)),
        ]
    }

    fn replies() -> Vec<HttpReply> {
        HttpReply::documents()
    }

    fn why_off(block: &McpBlock, _: &Settings) -> Option<&'static str> {
        follows_query(block)
    }
}

impl ApiAction for Values {
    const NAME: &str = "values";
    const METHOD: Method = Method::GET;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        refuse_beside(Self::NAME, &["pipeline", "page", "cursor"], input)?;
        Ok(Self {
            field: input.field()?,
            filter: input.filter()?,
            like: input.named_text("like", "like")?.filter(|like| !like.is_empty()),
            limit: input.number("limit", 1..=context.settings.limits.max_pagesize)?,
            concerns: input.http_only(|http| http.concerns())?,
        })
    }

    fn print(&self, request: &mut HttpRequest) {
        request.add("values", Some(&self.field));
        request.add_filter(&self.filter);
        request.add("like", self.like.as_ref());
        request.add("limit", self.limit);
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        let Self { field, filter, like, limit, concerns } = self;
        if like.as_ref().is_some_and(|like| like.len() > MAX_LIKE_BYTES) {
            return Err(Error::limit(format!("`like` may have at most {MAX_LIKE_BYTES} bytes")));
        }
        value_stages(&field)?;
        context.operators().check_filter(&filter)?;
        let limit = limit.unwrap_or(USUAL_LIMIT.min(context.settings.limits.max_pagesize));
        grant
            .values(CountValues { ns: context.namespace()?, field, filter, like, limit, concerns })
            .map(Operation::Values)
    }

    fn stages(&self, _: &ActionContext<'_>) -> Vec<Document> {
        vec![
            doc! { "$match": &self.filter },
            doc! { "$match": { &self.field: { "$exists": true, "$ne": [] } } },
        ]
    }
}
