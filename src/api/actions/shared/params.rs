//! How the arguments that several actions take are described to callers.

use serde_json::json;

use crate::request::description::{Carrier, Param, ParamType};

/// A parameter that may be given in other forms than its `kind`, so its action checks it.
pub(crate) fn loose(kind: ParamType, description: &str) -> Param {
    Param { unchecked: true, ..Param::new(kind).with_description(description) }
}

pub(crate) fn id() -> (&'static str, Param) {
    (
        "id",
        Param { carrier: Carrier::DocumentId, ..Param::default() }
            .with_description("The document's _id")
            .required(),
    )
}

pub(crate) fn filter() -> (&'static str, Param) {
    ("filter", Param::new(ParamType::Object).with_description("A MongoDB query"))
}

pub(crate) fn bulk_filter() -> (&'static str, Param) {
    ("filter", Param::new(ParamType::Object).with_description("A MongoDB query that is not empty").required())
}

pub(crate) fn keys() -> (&'static str, Param) {
    ("keys", loose(ParamType::Object, "Fields to keep or drop: {\"a\":1}"))
}

pub(crate) fn expand() -> (&'static str, Param) {
    let carrier = Carrier::Parameter {
        name: "expand",
        description: "Names of relations, separated by commas",
        schema: || json!({ "type": "string" }),
    };
    ("expand", Param { carrier, ..loose(ParamType::Array, "Names of relations") })
}

pub(crate) fn changes() -> (&'static str, Param) {
    let param =
        Param::new(ParamType::Object).with_description("Fields to set, or update operators").required();
    ("body", Param { carrier: Carrier::Body, ..param })
}
