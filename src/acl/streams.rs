//! Authorises change streams. The caller's scope becomes stages that run on each event before any other.

use bson::{Bson, Document, doc};

use super::{Authorized, Grant, Scope};
use crate::document::{LOGICAL, Projection, elements, path};
use crate::error::{Error, Result};
use crate::namespace::Namespace;
use crate::operation::{BoundStream, Watch};
use crate::pipeline::{Context, substitute};

const AFTER: &str = "fullDocument";
const BEFORE: &str = "fullDocumentBeforeChange";

impl Grant<'_> {
    pub fn watch(&self, watch: &Watch) -> Result<Authorized<BoundStream>> {
        let pipeline = &watch.invocation.pipeline;
        let stages = self.bind(&watch.invocation)?;
        self.gate.police(&watch.ns, &stages, true)?;
        let mut bound = self.watch_with(&watch.ns, stages)?;
        bound.operation.audience_field = pipeline.notify_when.as_ref().map(|when| when.field.clone());
        bound.operation.revision = pipeline.revision;
        Ok(bound)
    }

    /// Bare events, for the rows of `ns` that this grant lets the caller read.
    pub fn watch_rows(&self, ns: &Namespace) -> Result<Authorized<BoundStream>> {
        self.watch_with(ns, vec![doc! { "$project": { "operationType": 1 } }])
    }

    fn watch_with(&self, ns: &Namespace, own_stages: Vec<Document>) -> Result<Authorized<BoundStream>> {
        let scope = self.read_scope(ns)?;
        let images = scope.hides_rows()
            && self
                .gate
                .snapshot
                .collection(ns)
                .and_then(|collection| collection.info.as_ref())
                .is_some_and(|info| info.has_images);
        let mut stages = if scope.hides_rows() { row_stages(scope.rows(), images)? } else { Vec::new() };
        stages.extend(scope.projections().iter().flat_map(|projection| field_stages(projection, &scope)));
        stages.extend(own_stages);
        Ok(Authorized {
            operation: BoundStream { ns: ns.clone(), stages, images, audience_field: None, revision: 0 },
            scope,
        })
    }
}

fn row_stages(rows: &Document, images: bool) -> Result<Vec<Document>> {
    // A negative filter would match an event that has no document.
    let holds_for = |image: &str| {
        Ok::<_, Error>(doc! { "$and": [{ image: { "$type": "object" } }, under(image, rows)?] })
    };
    Ok(if images {
        let deleted = doc! { "$and": [{ "operationType": "delete" }, holds_for(BEFORE)?] };
        vec![doc! { "$match": { "$or": [holds_for(AFTER)?, deleted] } }, doc! { "$unset": BEFORE }]
    } else {
        // The row is looked up later, so the update may describe it as it was while still hidden.
        vec![doc! { "$match": holds_for(AFTER)? }, doc! { "$unset": "updateDescription" }]
    })
}

/// `filter`, applied to the document in an event's field `image`.
fn under(image: &str, filter: &Document) -> Result<Document> {
    // A filter that was written for a RESTHeart stream already has the prefix.
    let place = |field: &str| path::join(image, field.strip_prefix("fullDocument.").unwrap_or(field));
    let move_reference = |part: &Bson, context| {
        Ok(
            match part
                .as_str()
                .filter(|_| context == Context::Expression)
                .and_then(|text| text.strip_prefix('$'))
            {
                Some(variable) if variable.starts_with('$') => ["$ROOT", "$CURRENT"]
                    .iter()
                    .find(|whole| path::is_within(variable, whole))
                    .map(|whole| format!("${image}{}", &variable[whole.len()..]).into()),
                field => field.map(|field| format!("${}", place(field)).into()),
            },
        )
    };
    let convert = |(key, value): (&String, &Bson)| match key.as_str() {
        logical if LOGICAL.contains(&logical) => {
            let clauses = elements(value).iter().map(|clause| {
                clause.as_document().map_or(Ok(clause.clone()), |clause| under(image, clause).map(Bson::from))
            });
            Ok((key.clone(), Bson::Array(clauses.collect::<Result<_>>()?)))
        }
        "$expr" => Ok((key.clone(), substitute(value, Context::Expression, &move_reference)?)),
        "$comment" | "$alwaysTrue" | "$alwaysFalse" => Ok((key.clone(), value.clone())),
        operator if operator.starts_with('$') => Err(Error::forbidden(format!(
            "Your row filter uses `{operator}`, which cannot be applied to a change stream"
        ))),
        field => Ok((place(field), value.clone())),
    };
    filter.iter().map(convert).collect()
}

fn field_stages(projection: &Projection, scope: &Scope) -> [Document; 2] {
    let mut flags = projection.to_flags(AFTER);
    if projection.keeps() {
        flags.extend(
            ["operationType", "ns", "clusterTime", "wallTime", "documentKey", "updateDescription"]
                .map(|field| (field.to_owned(), Bson::Int32(1))),
        );
    }
    let is_shown = |name: &str| {
        let named =
            doc! { "$regexMatch": { "input": name, "regex": { "$literal": names_pattern(projection) } } };
        if projection.keeps() {
            named
        } else {
            doc! { "$not": [named] }
        }
    };
    let description = doc! {
        "updatedFields": { "$arrayToObject": { "$filter": { "input": { "$objectToArray": "$updateDescription.updatedFields" }, "cond": is_shown("$$this.k") } } },
        "removedFields": { "$filter": { "input": "$updateDescription.removedFields", "cond": is_shown("$$this") } },
    };
    // On a sharded collection the key also holds the shard key's fields.
    let key = if scope.shows("_id") {
        Bson::from(doc! { "$cond": ["$documentKey", { "_id": "$documentKey._id" }, "$$REMOVE"] })
    } else {
        "$$REMOVE".into()
    };
    let masked = doc! { "documentKey": key, "updateDescription": { "$cond": ["$updateDescription", description, "$$REMOVE"] } };
    [doc! { "$project": flags }, doc! { "$set": masked }]
}

/// Matches the dotted names in an update that a projection keeps whole, or that hold anything that it drops.
fn names_pattern(projection: &Projection) -> String {
    const INDEXES: &str = r"(\.\d+)*";
    let pattern = |field: &String| {
        let segments = field.split('.').map(regex::escape);
        if projection.keeps() {
            return format!(r"{}(\..*)?", segments.collect::<Vec<_>>().join(&format!(r"{INDEXES}\.")));
        }
        segments.rev().fold(".*".to_owned(), |below, segment| format!(r"{segment}{INDEXES}(\.{below})?"))
    };
    format!("(?s)^({})$", projection.paths().iter().map(pattern).collect::<Vec<_>>().join("|"))
}
