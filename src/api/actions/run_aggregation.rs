//! `execute` on a stored aggregation.

use super::prelude::*;
use super::shared::{Variables, variable_params};
use crate::access::acl::Stages;
use crate::base::urls::encode;
use crate::model::metadata::StoredPipeline;
use crate::request::operation::Concerns;

#[derive(Clone, Debug)]
pub(crate) struct RunAggregation {
    variables: Variables,
    cursor: Option<String>,
    concerns: Concerns,
}

impl RunAggregation {
    /// The action of the aggregation `uri`.
    pub fn describe(uri: &str, aggregation: &StoredPipeline) -> Action {
        let mut params = variable_params(aggregation);
        if aggregation.is_paged() {
            for name in ["page", "pagesize"] {
                params.entry(name.to_owned()).or_insert_with(|| Param::new(ParamType::Integer));
            }
        }
        let action = if aggregation.writes() { Action::write(Self::NAME) } else { Action::read(Self::NAME) };
        Action {
            method: "GET",
            path_template: format!("/_aggrs/{}", encode(uri)),
            params,
            envelope: Some("avars"),
            ..action
        }
    }
}

impl ApiAction for RunAggregation {
    const NAME: &str = "execute";
    const METHOD: Method = Method::GET;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        Ok(Self {
            variables: Variables::read(input, context)?,
            cursor: input.cursor()?,
            concerns: input.http_only(|http| http.concerns())?,
        })
    }

    fn print(&self, request: &mut HttpRequest) {
        self.variables.print(request);
        request.add("cursor", self.cursor.as_ref());
        self.variables.page.print(request);
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        let stages = Stages::Stored(self.variables.into_invocation(context)?);
        grant.aggregate(context.namespace()?, stages, self.cursor, self.concerns).map(Operation::Aggregate)
    }

    fn restheart_serves(&self) -> bool {
        self.cursor.is_none()
    }
}
