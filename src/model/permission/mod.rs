//! One document of the ACL collection, compiled.

mod condition;
mod index;
mod operand;
mod variable;

pub(crate) use condition::{
    BodyTest, Comparison, Condition, Listed, PathPart, PathPattern, Pattern, Predicate, Tail,
};
pub(crate) use index::Acl;
pub(crate) use operand::{Operand, Piece};
pub(crate) use variable::Variable;

use std::sync::{Arc, LazyLock};

use bson::{Bson, Document};

use crate::base::document::{Projection, Update, any_leaf, as_number, path};
use crate::base::ejson::{JsonMode, to_json};
use crate::base::error::Error;
use crate::config::settings::Settings;
use crate::model::escape::unescape;
use crate::model::pipeline::{OperatorPolicy, Position, substitute, unquote};
use crate::model::problem::{Problems, Reader};

const BLOCK_FIELDS: [&str; 8] = [
    "allowManagementRequests",
    "allowBulkPatch",
    "allowBulkDelete",
    "allowWriteMode",
    "readFilter",
    "writeFilter",
    "mergeRequest",
    "projectResponse",
];

/// A valid permission.
#[derive(Debug)]
pub(crate) struct Permission {
    pub id: Bson,
    pub roles: Vec<String>,
    pub(crate) priority: Option<f64>,
    pub(crate) predicate: Predicate,
    /// Whether the catalog counts it.
    pub(crate) published: bool,
    pub(crate) rules: Rules,
}

/// The `mongo` block. Its documents still hold their variables.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    pub management: bool,
    pub bulk_patch: bool,
    pub bulk_delete: bool,
    pub write_mode: bool,
    pub read_filter: Document,
    pub write_filter: Document,
    pub merge: Document,
    pub projection: Option<Projection>,
}

impl Permission {
    /// `None` if it is invalid in any way, so that it grants nothing.
    pub fn compile(stored: &Document, settings: &Settings, problems: &mut Problems) -> Option<Self> {
        Reader::new(stored, problems).unless_broken(|reader| {
            for field in BLOCK_FIELDS.into_iter().filter(|field| stored.contains_key(field)) {
                reader.error(field, "belongs inside `mongo`");
            }
            let roles = reader.require("roles").texts("roles");
            let priority = reader.typed("priority", "a number", as_number);
            let predicate = reader
                .require("predicate")
                .text("predicate")
                .map(|text| Predicate::parse(text, settings.limits.max_depth));
            let predicate =
                predicate.and_then(|parsed| parsed.map_err(|error| reader.error("predicate", error)).ok());
            let block = unescape(reader.document("mongo").cloned().unwrap_or_default());
            let rules = read_rules(
                &mut Reader { document: &block, path: "mongo".into(), problems: reader.problems },
                settings,
            );
            let published = path::get(stored, "mcp.publish").and_then(Bson::as_str) != Some("never");
            let id = stored.get("_id").cloned().unwrap_or_default();
            let permission = Self { id, roles: roles?, priority, predicate: predicate?, published, rules };
            for (key, slip) in permission.slips() {
                reader.warn(key, slip);
            }
            Some(permission)
        })
    }

    /// What it says that its author cannot have meant, by the path of the rule. A stored permission keeps that effect.
    pub fn slips(&self) -> Vec<(&'static str, Error)> {
        let Rules { read_filter, write_filter, merge, .. } = &self.rules;
        let mut checked = vec![("predicate", self.predicate.check_variables())];
        for (key, filter) in [("mongo.readFilter", read_filter), ("mongo.writeFilter", write_filter)] {
            checked.extend([(key, check_variables(&filter.into())), (key, check_flags(filter))]);
        }
        checked.push(("mongo.mergeRequest", check_variables(&merge.into())));
        checked.into_iter().filter_map(|(key, result)| Some((key, result.err()?))).collect()
    }

    /// The query parameters whose presence or value it reads.
    pub fn parameters(&self) -> Vec<String> {
        let mut names = Vec::new();
        for condition in self.predicate.conditions() {
            if let Condition::Parameters(Listed::AllPresent, listed) = condition {
                names.extend(listed.iter().cloned());
            }
            names.extend(condition.operands().iter().flat_map(Operand::parameters).cloned());
        }
        let variables = [&self.rules.read_filter, &self.rules.write_filter, &self.rules.merge]
            .into_iter()
            .flat_map(variables_in);
        names.extend(
            variables.filter_map(
                |variable| if let Variable::Parameter(name) = variable { Some(name) } else { None },
            ),
        );
        names
    }

    /// What the caller of `--expose` has on an exposed collection: its documents, and no management.
    pub fn of_exposed() -> Option<&'static Arc<Self>> {
        static EXPOSED: LazyLock<Option<Arc<Permission>>> = LazyLock::new(|| {
            Some(Arc::new(Permission {
                id: "--expose".into(),
                roles: Vec::new(),
                priority: None,
                predicate: Predicate::parse("true", 1).ok()?,
                published: true,
                rules: Rules { bulk_patch: true, bulk_delete: true, write_mode: true, ..Rules::default() },
            }))
        });
        EXPOSED.as_ref()
    }

    /// Its `_id`, for people to read.
    pub fn name(&self) -> String {
        name_of(&self.id)
    }

    /// The paths that `mergeRequest` writes.
    pub(crate) fn merged_paths(&self) -> Vec<String> {
        Update::parse(self.rules.merge.clone())
            .unwrap_or_default()
            .edits
            .into_iter()
            .map(|edit| edit.path)
            .collect()
    }

    /// The fields of `@user` that decide what it grants.
    pub(crate) fn user_fields(&self) -> Vec<String> {
        let variables = [&self.rules.read_filter, &self.rules.write_filter, &self.rules.merge]
            .into_iter()
            .flat_map(variables_in);
        let in_rules = variables.filter_map(|variable| variable.user_field().map(str::to_owned));
        in_rules.chain(self.predicate.user_fields().into_iter().map(str::to_owned)).collect()
    }
}

pub(crate) fn name_of(id: &Bson) -> String {
    match id {
        Bson::String(name) => name.clone(),
        Bson::ObjectId(id) => id.to_hex(),
        other => to_json(other, JsonMode::Agent),
    }
}

fn read_rules(block: &mut Reader<'_, '_>, settings: &Settings) -> Rules {
    block.only(&BLOCK_FIELDS);
    let written = block.document;
    let mut rule = |key| {
        // One rule may stand for another, as in `"writeFilter": "@mongoPermissions.readFilter"`.
        let other_rule = |part: &Bson, _| {
            Ok(part
                .as_str()
                .and_then(|text| path::get(written, text.strip_prefix("@mongoPermissions.")?))
                .cloned())
        };
        let resolved = |value| substitute(value, Position::Data, &other_rule).ok()?.as_document().cloned();
        block.typed(key, "an object", resolved).unwrap_or_default()
    };
    let (read_filter, write_filter, merge) = (rule("readFilter"), rule("writeFilter"), rule("mergeRequest"));
    if let Err(error) = Update::parse(merge.clone()) {
        block.error("mergeRequest", error);
    }
    for (key, filter) in [("readFilter", &read_filter), ("writeFilter", &write_filter)] {
        if let Some(operator) = OperatorPolicy(settings).unknown_query_operator(filter) {
            block.error(key, format_args!("`{operator}` is not a query operator"));
        }
    }
    let has_projection =
        !block.value("projectResponse").and_then(Bson::as_document).is_some_and(Document::is_empty);
    let mut flag = |key| block.flag(key).unwrap_or(false);
    Rules {
        management: flag("allowManagementRequests"),
        bulk_patch: flag("allowBulkPatch"),
        bulk_delete: flag("allowBulkDelete"),
        write_mode: flag("allowWriteMode"),
        projection: if has_projection {
            block.typed("projectResponse", "an object whose values are all 0 or all 1", |flags| {
                Projection::parse(flags.as_document()?)
            })
        } else {
            None
        },
        read_filter,
        write_filter,
        merge,
    }
}

/// A pattern may start with `@`, and is how a filter matches such text.
fn check_variables(rule: &Bson) -> Result<(), Error> {
    match rule {
        Bson::String(text) => Variable::check_name(text),
        Bson::Array(items) => items.iter().try_for_each(check_variables),
        Bson::Document(fields) => fields
            .iter()
            .filter(|(key, _)| *key != "$regex")
            .try_for_each(|(_, field)| check_variables(field)),
        _ => Ok(()),
    }
}

fn check_flags(filter: &Document) -> Result<(), Error> {
    if unquote(&mut filter.clone(), Position::Filter).iter().any(|(_, meant)| *meant == Bson::Boolean(false))
    {
        return Err(
            Error::invalid("`$exists` counts any text as true").with_hint("Write false without quotes.")
        );
    }
    Ok(())
}

/// The variables that a rule of the `mongo` block uses.
pub(crate) fn variables_in(rule: &Document) -> Vec<Variable> {
    let mut variables = Vec::new();
    for value in rule.values() {
        any_leaf(value, &mut |leaf| {
            variables.extend(leaf.as_str().and_then(Variable::parse_in_block));
            false
        });
    }
    variables
}
