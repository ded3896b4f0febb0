//! Turns a request into an operation. It is pure, so a bad request fails before MongoDB is asked anything.

use std::time::Duration;

use bson::{Bson, Document};
use http::Method;
use http::header::{ACCEPT, UPGRADE};

use super::parameters::Parameters;
use crate::base::document::{Update, path};
use crate::base::ejson;
use crate::base::error::{Error, ErrorCase, Result};
use crate::base::namespace::{Namespace, PROPERTIES, check_db};
use crate::model::metadata::{Collection, Owner, Pipelines};
use crate::model::note::Note;
use crate::model::pipeline::check_is_data;
use crate::model::snapshot::Snapshot;
use crate::request::operation::{
    Aggregate, Annotate, Count, Counting, Delivery, Find, Invocation, Invoke, Listing, Manage, Operation,
    Selection, Stages, Watch,
};
use crate::request::route::{Place, Route, Target, parse_id};

const MAX_POLL_SECONDS: u32 = 25;
const USUAL_POLL_EVENTS: u32 = 50;
/// RESTHeart metadata that changes what a write stores, and that Docent does not apply.
const UNSUPPORTED_METADATA: [&str; 2] = ["addRequestProperties", "checkContentSize"];

/// Reads one request against one snapshot.
pub(crate) struct Parser<'a> {
    pub parameters: Parameters<'a>,
    pub snapshot: &'a Snapshot,
}

/// Refuses reserved and illegal names, and gives the database or collection that the route is in.
pub(crate) fn owner_of(route: &Route) -> Result<Option<Owner>> {
    let unsupported = |feature: &str| Err(Error::unsupported(format!("{feature} not supported")));
    match (&route.target, route.segments.first().map(String::as_str)) {
        (_, Some("_sessions")) => unsupported("Client sessions and transactions are"),
        (Target::Collection(ns, _), _) if ns.coll.ends_with(".files") => {
            unsupported("GridFS file buckets are")
        }
        (Target::Nowhere, _) if route.segments.iter().any(|segment| segment.ends_with(".files")) => {
            unsupported("GridFS file buckets are")
        }
        (Target::Collection(_, Place::Document(id)), _) if path::is_within(id, PROPERTIES) => {
            Err(Error::forbidden("This id is reserved"))
        }
        (Target::Collection(ns, _), _) => ns.check().map(|()| Some(Owner::Collection(ns.clone()))),
        (Target::Database(db, _), _) => check_db(db).map(|()| Some(Owner::Database(db.clone()))),
        _ => Ok(None),
    }
}

pub(crate) fn not_allowed(method: &Method) -> Error {
    Error::invalid(format!("{method} is not allowed on this path")).in_case(ErrorCase::WrongMethod)
}

impl Parser<'_> {
    pub fn parse(&self, route: &Route) -> Result<Operation> {
        let (parameters, method) = (&self.parameters, &self.parameters.request.method);
        parameters.refuse_unsupported()?;
        if method == Method::POST
            && route.segments == ["csv"]
            && !matches!(route.target, Target::Collection(..))
        {
            return Err(Error::unsupported("CSV import is not supported")
                .with_hint("POST a JSON array to the collection."));
        }
        let manage = match (&route.target, owner_of(route)?, method) {
            (Target::Cluster(place), _, &Method::GET) => {
                Manage::Names(None, (*place == Place::Itself).then(|| parameters.page()).transpose()?)
            }
            (
                Target::Database(_, Place::Itself) | Target::Collection(_, Place::Itself),
                Some(owner),
                &Method::PUT | &Method::PATCH | &Method::DELETE,
            ) => self.definition(owner)?,
            (_, Some(owner), _) if !self.snapshot.has(&owner) => return Err(missing(&owner)),
            (
                Target::Database(_, Place::Meta) | Target::Collection(_, Place::Meta),
                Some(owner),
                &Method::GET,
            ) => Manage::ReadMetadata(owner),
            (Target::Database(db, place), _, &Method::GET) => Manage::Names(
                Some(db.clone()),
                (*place == Place::Itself).then(|| parameters.page()).transpose()?,
            ),
            (Target::Collection(ns, place), ..) => {
                return self.in_collection(
                    self.snapshot.collection(ns).ok_or_else(|| missing(&Owner::Collection(ns.clone())))?,
                    place,
                );
            }
            (Target::App(name), ..) => return Ok(Operation::QueryApp(Box::new(self.query_app(name)?))),
            (Target::Function(name), _, &Method::POST) => {
                return Ok(Operation::Invoke(Invoke { name: name.clone(), arguments: self.object_body()? }));
            }
            (Target::Nowhere, ..) => return Err(Error::not_found("Nothing is served at this path")),
            _ => return Err(not_allowed(method)),
        };
        Ok(Operation::Manage(manage))
    }

    fn definition(&self, owner: Owner) -> Result<Manage> {
        let (method, mongo) = (&self.parameters.request.method, &self.parameters.settings.mongo);
        let required =
            if method == Method::PUT { Owner::Database(owner.db().to_owned()) } else { owner.clone() };
        if !self.snapshot.has(&required) && (method != Method::PUT || required != owner) {
            return Err(missing(&required));
        }
        let of_database =
            self.snapshot.database_metadata(owner.db()).and_then(|metadata| metadata.etag_policy);
        let precondition = self.parameters.precondition(match &owner {
            Owner::Database(_) => of_database.unwrap_or(mongo.database_etag_policy),
            Owner::Collection(ns) => self
                .snapshot
                .collection(ns)
                .and_then(|collection| collection.etag_policy)
                .or(of_database)
                .unwrap_or(mongo.collection_etag_policy),
        });
        if method == Method::DELETE {
            return Ok(Manage::Drop(owner, precondition));
        }
        path::check_padding(&self.body()?)?;
        let update = Update::parse(self.object_body()?)?;
        let is_stored =
            |field: &&&str| update.edits.iter().any(|edit| edit.operator != "$unset" && edit.touches(field));
        if let Some(field) = UNSUPPORTED_METADATA.iter().find(is_stored) {
            return Err(Error::unsupported(format!("The metadata `{field}` is not supported"))
                .with_hint("Use a permission's mergeRequest, or a JSON Schema."));
        }
        match *method {
            Method::PUT => Ok(Manage::ReplaceMetadata(
                owner,
                super::parse_write::whole_document(self.object_body()?)?,
                precondition,
            )),
            _ if update.edits.is_empty() => {
                Err(Error::invalid("A PATCH needs a body with at least one field"))
            }
            _ => Ok(Manage::UpdateMetadata(owner, update, precondition)),
        }
    }

    fn in_collection(&self, collection: &Collection, place: &Place) -> Result<Operation> {
        let (parameters, ns) = (&self.parameters, collection.ns.clone());
        let method = &parameters.request.method;
        Ok(match (place, method) {
            (Place::Itself, &Method::GET) if parameters.request.parameter("pipeline").is_some() => {
                self.aggregate(ns, self.ad_hoc(collection)?)?
            }
            (Place::Itself, &Method::GET) => {
                let (sort, hint, page) = (parameters.sort()?, parameters.hint()?, parameters.page()?);
                self.find(
                    ns,
                    Selection::Many(Listing {
                        sort,
                        hint,
                        page,
                        cursor: parameters.cursor()?,
                        counting: parameters.counting()?,
                    }),
                )?
            }
            (Place::Document(id), &Method::GET) => {
                self.find(ns, Selection::One(parse_id(id, parameters.one("id_type")?)?))?
            }
            (Place::Size, &Method::GET) => {
                let counting = parameters.counting()?.unwrap_or(Counting::Exact);
                Operation::Count(Count {
                    ns,
                    filter: parameters.filter()?,
                    counting,
                    hint: parameters.hint()?,
                    concerns: parameters.concerns()?,
                })
            }
            (Place::Aggregation(uri), &Method::GET) => self.aggregate(
                ns,
                Stages::Stored(self.invocation(&collection.aggregations, uri, ErrorCase::BadPipeline)?),
            )?,
            (Place::Stream(uri), &Method::GET) => {
                self.watch(ns, self.invocation(&collection.streams, uri, ErrorCase::BrokenDefinition)?)?
            }
            (Place::Indexes, &Method::GET) => Operation::Manage(Manage::ListIndexes(ns)),
            (Place::Index(name), &Method::PUT | &Method::DELETE) => Operation::Manage(self.index(ns, name)?),
            (Place::Notes, &Method::POST) => self.annotate(collection)?,
            (Place::Itself | Place::Document(_) | Place::Bulk, _) => {
                if let Some(field) = UNSUPPORTED_METADATA
                    .iter()
                    .find(|field| method != Method::DELETE && collection.stored_field(field).is_some())
                {
                    return Err(Error::unsupported(format!(
                        "This collection's metadata has `{field}`, which is not supported; remove it to write"
                    )));
                }
                Operation::Write(self.write(collection, place)?)
            }
            _ => return Err(not_allowed(method)),
        })
    }

    fn find(&self, ns: Namespace, selection: Selection) -> Result<Operation> {
        let parameters = &self.parameters;
        let (filter, keys, expand, concerns) =
            (parameters.filter()?, parameters.keys()?, parameters.expand()?, parameters.concerns()?);
        Ok(Operation::Find(Find { ns, filter, keys, expand, selection, concerns }))
    }

    fn aggregate(&self, ns: Namespace, stages: Stages) -> Result<Operation> {
        Ok(Operation::Aggregate(Aggregate {
            ns,
            stages,
            cursor: self.parameters.cursor()?,
            concerns: self.parameters.concerns()?,
        }))
    }

    fn ad_hoc(&self, collection: &Collection) -> Result<Stages> {
        if !collection.mcp.as_ref().is_some_and(|block| block.aggregate) {
            return Err(Error::forbidden(
                "This collection takes no `pipeline`, since its mcp block does not set `aggregate`",
            ));
        }
        if let Some(name) = ["filter", "sort", "keys", "page", "pagesize", "expand"]
            .iter()
            .find(|name| self.parameters.request.parameter(name).is_some())
        {
            return Err(Error::invalid(format!("`{name}` cannot be given with `pipeline`; use a stage")));
        }
        let parsed =
            ejson::parse(self.parameters.one("pipeline")?.unwrap_or_default(), self.parameters.max_depth());
        let stages = self.stages(parsed.map_err(|error| Error::from(error).within("`pipeline`"))?)?;
        Ok(Stages::AdHoc(stages))
    }

    /// A pipeline that the caller wrote.
    pub fn stages(&self, pipeline: Bson) -> Result<Vec<Document>> {
        let malformed = || Error::invalid("A pipeline is an array of stages, and each stage is an object");
        let Bson::Array(stages) = pipeline else { return Err(malformed()) };
        let check = |stage: Bson| {
            let Bson::Document(stage) = stage else { return Err(malformed()) };
            self.parameters.settings.aggregation.check_names(&stage)?;
            self.parameters.police(&stage).map(|()| stage)
        };
        stages.into_iter().map(check).collect()
    }

    fn invocation(&self, pipelines: &Pipelines, uri: &str, when_invalid: ErrorCase) -> Result<Invocation> {
        let found = pipelines
            .get(uri)
            .ok_or_else(|| Error::not_found(format!("This collection defines no `{uri}`")))?;
        let invalid = || {
            Error::unavailable(format!("The definition of `{uri}` is invalid; `docent check` says why"))
                .in_case(when_invalid.clone())
        };
        // The server's own variables cannot be shadowed.
        let variables: Document =
            self.parameters.object("avars")?.into_iter().filter(|(name, _)| !name.starts_with('@')).collect();
        for (name, value) in &variables {
            check_is_data(name, &crate::base::document::single(name, value.clone()).into())?;
        }
        let invocation = Invocation {
            pipeline: found.clone().ok_or_else(invalid)?,
            variables,
            page: self.parameters.page()?,
        };
        invocation.check_declared()?;
        Ok(invocation)
    }

    fn watch(&self, ns: Namespace, invocation: Invocation) -> Result<Operation> {
        let (parameters, request) = (&self.parameters, self.parameters.request);
        let is_push =
            request.header(UPGRADE).is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket"))
                || request.header(ACCEPT).is_some_and(|types| types.contains("text/event-stream"));
        let delivery = match parameters.number("poll", 0..=MAX_POLL_SECONDS)? {
            Some(seconds) => {
                let max_events = parameters
                    .number("max_events", 1..=parameters.settings.limits.max_pagesize)?
                    .unwrap_or(USUAL_POLL_EVENTS);
                Delivery::Poll {
                    wait: Duration::from_secs(seconds.into()),
                    max_events: max_events as usize,
                    cursor: parameters.cursor()?,
                }
            }
            None if is_push => Delivery::Push {
                after: request
                    .header("last-event-id")
                    .or(request.parameter(crate::exec::streams::LAST_EVENT_ID))
                    .map(str::to_owned),
            },
            None => {
                return Err(Error::invalid(
                    "Open a change stream with a WebSocket, with Accept: text/event-stream, or with ?poll=SECONDS",
                ));
            }
        };
        let audience = invocation
            .pipeline
            .notify_when
            .as_ref()
            .and_then(|when| request.parameter(&when.parameter))
            .map(str::to_owned);
        Ok(Operation::Watch(Watch { ns, invocation, audience, delivery }))
    }

    fn index(&self, ns: Namespace, name: &str) -> Result<Manage> {
        let deleting = self.parameters.request.method == Method::DELETE;
        if name.starts_with('_') {
            let status = if deleting { ErrorCase::IndexProtected } else { ErrorCase::IndexRefused };
            return Err(Error::invalid("An index whose name starts with `_` cannot be created or deleted")
                .in_case(status));
        }
        if deleting {
            return Ok(Manage::DropIndex(ns, name.to_owned()));
        }
        let mut body = self.object_body()?;
        match (body.remove("keys"), body.remove("ops").unwrap_or_else(|| Document::new().into())) {
            (Some(Bson::Document(keys)), Bson::Document(options)) if !keys.is_empty() && body.is_empty() => {
                Ok(Manage::CreateIndex { ns, name: name.to_owned(), keys, options })
            }
            _ => Err(Error::invalid(r#"An index is {"keys": {…}}, with its options in "ops""#)),
        }
    }

    fn annotate(&self, collection: &Collection) -> Result<Operation> {
        if !self.parameters.settings.mcp.annotations || collection.mcp.is_none() {
            return Err(Error::forbidden(
                "Notes need the setting mcp.annotations, and a collection that has opted in",
            ));
        }
        match self.object_body()?.get_str("note").map(str::trim) {
            Ok(text) if text.len() > Note::MAX_BYTES => {
                Err(Error::limit(format!("A note may have at most {} bytes", Note::MAX_BYTES)))
            }
            Ok(text) if !text.is_empty() => {
                Ok(Operation::Annotate(Annotate { ns: collection.ns.clone(), text: text.to_owned() }))
            }
            _ => Err(Error::invalid("`note` must be text that is not empty")),
        }
    }

    /// An empty body is `{}`.
    pub fn body(&self) -> Result<Bson> {
        Ok(self
            .parameters
            .request
            .body(self.parameters.max_depth())?
            .cloned()
            .unwrap_or_else(|| Document::new().into()))
    }

    pub fn object_body(&self) -> Result<Document> {
        if let Bson::Document(body) = self.body()? {
            Ok(body)
        } else {
            Err(Error::invalid("The body must be a JSON object"))
        }
    }
}

fn missing(owner: &Owner) -> Error {
    Error::not_found(format!("The {owner} does not exist"))
}
