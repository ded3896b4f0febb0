//! The body of a GraphQL request.

use async_graphql::Variables;
use bson::{Bson, Document};

use crate::base::ejson::{self, JsonMode};
use crate::base::error::{Error, Result};

/// A query as it was sent, not yet parsed.
#[derive(Debug, Default)]
pub(crate) struct GraphQlRequest {
    pub(super) query: String,
    pub(super) variables: Variables,
    pub(super) operation_name: Option<String>,
}

impl GraphQlRequest {
    /// Reads `application/graphql`: the bare query.
    pub fn from_text(body: &[u8]) -> Result<Self> {
        let query = std::str::from_utf8(body).map_err(|_| Error::invalid("The query is not UTF-8"))?;
        Ok(Self { query: query.to_owned(), ..Self::default() })
    }

    /// Reads `{query, variables, operationName}`. Some clients send `variables` as JSON text, or empty text for none.
    pub fn from_json(body: &Document, max_depth: usize) -> Result<Self> {
        let given = |key| body.get(key).filter(|value| **value != Bson::Null && value.as_str() != Some(""));
        let query =
            given("query").and_then(Bson::as_str).ok_or_else(|| Error::invalid("Query cannot be null"))?;
        let variables = match given("variables") {
            None => Document::new().into(),
            Some(Bson::String(text)) => {
                ejson::parse(text, max_depth).map_err(|error| Error::from(error).within("`variables`"))?
            }
            Some(value) => value.clone(),
        };
        if !matches!(variables, Bson::Document(_) | Bson::Null) {
            return Err(Error::invalid("`variables` must be an object"));
        }
        let operation_name = given("operationName")
            .map(|name| name.as_str().ok_or_else(|| Error::invalid("`operationName` must be text")));
        Ok(Self {
            query: query.to_owned(),
            variables: Variables::from_json(ejson::to_value(&variables, JsonMode::Exact)),
            operation_name: operation_name.transpose()?.map(str::to_owned),
        })
    }
}
