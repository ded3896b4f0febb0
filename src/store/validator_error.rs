//! Reads from MongoDB's `errInfo` which rules of a collection's validator a document breaks.

use bson::{Bson, Document};
use mongodb::error::{ErrorKind, WriteFailure};

use crate::base::document::{elements, only_field, path};
use crate::base::ejson::{JsonMode, to_json};
use crate::model::schema::Violation;

const MAX_VIOLATIONS: usize = 5;
const MAX_RULE_CHARS: usize = 200;
/// The keys under which a report has the reports of its parts.
const PARTS: [&str; 5] = [
    "details",
    "schemaRulesNotSatisfied",
    "propertiesNotSatisfied",
    "schemasNotSatisfied",
    "clausesNotSatisfied",
];

/// The `errInfo` of a failed write of one document.
pub(crate) fn report_of(error: &mongodb::error::Error) -> Option<Document> {
    if let ErrorKind::Write(WriteFailure::WriteError(refusal)) = &*error.kind {
        return refusal.details.clone();
    }
    Document::try_from(error.server_response()?.get_document("errInfo").ok()?).ok()
}

/// The first few broken rules. They quote the validator, and no value of the document.
pub(crate) fn violations(report: &Document) -> Vec<Violation> {
    let mut found = Vec::new();
    collect("", report, &mut found);
    found.truncate(MAX_VIOLATIONS);
    found
}

fn collect(parent: &str, report: &Document, found: &mut Vec<Violation>) {
    let at =
        report.get_str("propertyName").map_or_else(|_| parent.to_owned(), |name| path::join(parent, name));
    let before = found.len();
    for (key, message) in [("missingProperties", "is required"), ("additionalProperties", "is not allowed")] {
        for name in report.get_array(key).into_iter().flatten().filter_map(Bson::as_str) {
            found.push(Violation { path: path::join(&at, name), message: message.into() });
        }
    }
    for part in
        PARTS.iter().filter_map(|key| report.get(key)).flat_map(elements).filter_map(Bson::as_document)
    {
        collect(&at, part, found);
    }
    if found.len() > before {
        return;
    }
    let Ok(rule) = report.get_document("specifiedAs") else { return };
    // A query's rule names its own field, where a schema's names its keyword.
    let is_query = report.get_str("operatorName").is_ok_and(|name| name.starts_with('$'));
    let (path, rule) = match only_field(rule) {
        Some((field, condition)) if is_query && !field.starts_with('$') => {
            (path::join(&at, field), condition.clone())
        }
        _ => (at, rule.into()),
    };
    let rule: String = to_json(&rule, JsonMode::Agent).chars().take(MAX_RULE_CHARS).collect();
    let kind = report
        .get_str("consideredType")
        .map_or_else(|_| String::new(), |kind| format!(", but is of type {kind}"));
    found.push(Violation { path, message: format!("must satisfy {rule}{kind}") });
}
