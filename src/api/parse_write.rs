//! Turns a POST, PUT, PATCH or DELETE of documents into a write.

use bson::{Bson, Document};
use http::Method;

use super::parse::{Parser, not_allowed};
use crate::base::document::{ETAG, Update, as_number, find_key, only_field, path, single};
use crate::base::error::{Error, Result};
use crate::base::namespace::{PROPERTIES, SCHEMAS};
use crate::model::metadata::Collection;
use crate::request::operation::{Modification, Mutation, Write, WriteMode};
use crate::request::route::{Place, parse_id};

const UPDATE_STAGES: [&str; 6] = ["$set", "$addFields", "$unset", "$project", "$replaceRoot", "$replaceWith"];

impl Parser<'_> {
    pub fn write(&self, collection: &Collection, place: &Place) -> Result<Write> {
        let (parameters, method) = (&self.parameters, &self.parameters.request.method);
        let id = |segment| parse_id(segment, parameters.one("id_type")?);
        if matches!(*method, Method::POST | Method::PUT) {
            parameters.request.body(parameters.max_depth())?.map_or(Ok(()), path::check_padding)?;
        }
        let mutation = match (place, method) {
            (_, &Method::PATCH) if collection.ns.coll == SCHEMAS => {
                return Err(not_allowed(method).with_hint("Replace a schema with PUT."));
            }
            (Place::Bulk, _) if collection.ns == parameters.settings.graphql.apps => {
                return Err(Error::unsupported("GraphQL apps are written one at a time, by id"));
            }
            (Place::Itself, &Method::POST) => self.post(parameters.write_mode(WriteMode::Insert)?)?,
            (Place::Document(segment), &Method::PUT) => {
                let (id, mut document) = (id(segment)?, storable(self.object_body()?, WriteMode::Insert)?);
                check_same_id(&id, document.insert("_id", id.clone()).as_ref())?;
                Mutation::Store(document, parameters.write_mode(WriteMode::Update)?)
            }
            (Place::Document(segment), &Method::PATCH) => {
                let id = id(segment)?;
                let modification = match self.body()? {
                    Bson::Array(stages) if !stages.is_empty() => {
                        Modification::Pipeline(self.update_stages(stages)?)
                    }
                    _ => Modification::Operators(self.update(Some(&id))?),
                };
                Mutation::Update(id, modification, parameters.write_mode(WriteMode::Update)?)
            }
            (Place::Document(segment), &Method::DELETE) => Mutation::Delete(id(segment)?),
            (Place::Bulk, &Method::PATCH | &Method::DELETE)
                if parameters.request.filter(parameters.max_depth())?.is_empty() =>
            {
                return Err(Error::invalid("A bulk write needs a `filter` that is not empty"));
            }
            (Place::Bulk, &Method::PATCH) => Mutation::UpdateMany(self.update(None)?),
            (Place::Bulk, &Method::DELETE) => Mutation::DeleteMany,
            _ => return Err(not_allowed(method)),
        };
        let of_database = self
            .snapshot
            .database_metadata(&collection.ns.db)
            .and_then(|metadata| metadata.document_etag_policy);
        let policy = collection
            .document_etag_policy
            .or(of_database)
            .unwrap_or(parameters.settings.mongo.document_etag_policy);
        let (precondition, concern) = (parameters.precondition(policy), parameters.concerns()?.write);
        Ok(Write {
            precondition,
            concern,
            ..Write::new(collection.ns.clone(), parameters.filter()?, mutation)
        })
    }

    fn post(&self, mode: WriteMode) -> Result<Mutation> {
        let element = |(index, element): (usize, Bson)| {
            let document = if let Bson::Document(document) = element {
                storable(document, mode)
            } else {
                Err(Error::invalid("it must be an object"))
            };
            document.map_err(|error| error.within(format_args!("Element {index}")))
        };
        match self.body()? {
            Bson::Document(document) => Ok(Mutation::Store(storable(document, mode)?, mode)),
            Bson::Array(elements) if !elements.is_empty() => Ok(Mutation::StoreMany(
                elements.into_iter().enumerate().map(element).collect::<Result<_>>()?,
                mode,
            )),
            _ => Err(Error::invalid("The body must be a JSON object, or an array of at least one")),
        }
    }

    fn update_stages(&self, stages: Vec<Bson>) -> Result<Vec<Document>> {
        let stages = self.stages(stages.into())?;
        let is_update =
            |stage: &Document| only_field(stage).is_some_and(|(name, _)| UPDATE_STAGES.contains(&name));
        match stages.iter().position(|stage| !is_update(stage)) {
            Some(index) => Err(Error::invalid(format!(
                "Stage {index} of an update pipeline must be one of {}",
                UPDATE_STAGES.join(", ")
            ))),
            None => Ok(stages),
        }
    }

    /// The operators of a PATCH. `_etag`, and the `_id` that the URL names, may be sent back and are dropped.
    fn update(&self, id: Option<&Bson>) -> Result<Update> {
        let body = self.object_body()?;
        self.parameters.police(&body)?;
        let mut update = Update::parse(body)?;
        update.check_arguments()?;
        if let Some((id, index)) =
            id.zip(update.edits.iter().position(|edit| edit.path == "_id" && edit.assigns()))
        {
            check_same_id(id, Some(&update.edits.remove(index).value))?;
        }
        if update.touches("_id") {
            return Err(Error::invalid("An update cannot change `_id`"));
        }
        update.edits.retain(|edit| !edit.touches(ETAG));
        if update.edits.is_empty() {
            Err(Error::invalid("A PATCH needs a body with at least one field"))
        } else {
            Ok(update)
        }
    }
}

/// A body that replaces a whole document: dotted keys expand, and the only operator is `$currentDate`.
pub(super) fn whole_document(mut body: Document) -> Result<Document> {
    let stamps = body.remove("$currentDate");
    if let Some(operator) = body.keys().find(|key| key.starts_with('$')) {
        return Err(Error::invalid(format!("`{operator}` cannot be used where a whole document is stored"))
            .with_hint("Update operators go with PATCH."));
    }
    let mut document = path::expand(body)?;
    stamps.map_or(Ok(()), |stamps| Update::parse(single("$currentDate", stamps))?.apply(&mut document))?;
    Ok(document)
}

fn storable(body: Document, mode: WriteMode) -> Result<Document> {
    let document = whole_document(body)?;
    match document.get("_id") {
        Some(Bson::Array(_) | Bson::RegularExpression(_) | Bson::Undefined) => {
            Err(Error::invalid("`_id` cannot be an array, a pattern or undefined"))
        }
        Some(Bson::Document(id))
            if !id.contains_key("$ref") && find_key(id, &|key| key.starts_with('$')).is_some() =>
        {
            Err(Error::invalid("`_id` cannot hold an operator"))
        }
        Some(Bson::String(id)) if path::is_within(id, PROPERTIES) => {
            Err(Error::forbidden("This id is reserved"))
        }
        None if mode == WriteMode::Update => Err(Error::invalid("With wm=update a document needs its `_id`")),
        _ => Ok(document),
    }
}

fn check_same_id(in_url: &Bson, in_body: Option<&Bson>) -> Result<()> {
    let integer = |id: &Bson| id.as_i64().or(id.as_i32().map(i64::from));
    let is_same = |id: &Bson| match (integer(id), integer(in_url)) {
        (Some(one), Some(other)) => one == other,
        _ => id == in_url || as_number(id).is_some_and(|number| as_number(in_url) == Some(number)),
    };
    if in_body.is_none_or(is_same) {
        Ok(())
    } else {
        Err(Error::invalid("The body's `_id` is not the one in the URL"))
    }
}
