//! `execute` on a stored aggregation.

use super::prelude::*;
use super::shared::{Variables, variable_params};
use crate::access::acl::Stages;
use crate::base::urls::encode;
use crate::model::metadata::StoredPipeline;
use crate::request::operation::{Delivery, Layout};

#[derive(Clone, Debug)]
pub(crate) struct RunAggregation {
    variables: Variables,
    delivery: Delivery,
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
        let (name, format) = params::format();
        params
            .entry(name.to_owned())
            .or_insert(Param { carrier: Carrier::Layout { listed: false }, ..format });
        let action = if aggregation.writes() { Action::write(Self::NAME) } else { Action::read(Self::NAME) };
        Action {
            method: "GET",
            path_template: format!("/_aggrs/{}", encode(uri)),
            params,
            envelope: Some("avars"),
            replies: HttpReply::rows,
            ..action
        }
    }
}

impl ApiAction for RunAggregation {
    const NAME: &str = "execute";
    const METHOD: Method = Method::GET;

    fn read(input: &mut dyn Input, context: &ActionContext<'_>) -> Result<Self> {
        let variables = Variables::read(input, context)?;
        let delivery = Delivery {
            cursor: input.cursor()?,
            layout: input.layout()?,
            concerns: input.http_only(|http| http.concerns())?,
        };
        Ok(Self { variables, delivery })
    }

    fn print(&self, request: &mut HttpRequest) {
        self.variables.print(request);
        request.add("cursor", self.delivery.cursor.as_ref());
        self.variables.page.print(request);
        request.add("format", self.delivery.layout.parameter());
    }

    fn authorize(self, context: &ActionContext<'_>, grant: &Grant<'_>) -> Result<Operation> {
        let stages = Stages::Stored(self.variables.into_invocation(context)?);
        grant.aggregate(context.namespace()?, stages, self.delivery).map(Operation::Aggregate)
    }

    /// The rest of the pipeline is the operator's, so no hint may tell of it.
    fn stages(&self, context: &ActionContext<'_>) -> Vec<Document> {
        let invocation = self.variables.clone().into_invocation(context);
        invocation.iter().map(|invocation| doc! { "$match": invocation.callers_conditions() }).collect()
    }

    fn restheart_serves(&self) -> bool {
        self.delivery.cursor.is_none() && self.delivery.layout == Layout::Documents
    }
}
