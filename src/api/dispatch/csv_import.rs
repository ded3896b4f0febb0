//! `POST /csv`. The file becomes ordinary requests on its collection, in one transaction.

use std::sync::Arc;

use bson::{Bson, Document, Uuid, doc};
use http::Method;
use http::header::CONTENT_TYPE;

use super::csv_rows::{CsvFormat, Row, decode, split_separator_line};
use super::{Api, ApiCall};
use crate::access::auth::Principal;
use crate::base::ejson::JsonMode;
use crate::base::error::{Error, ErrorCase, ErrorCode, Result};
use crate::base::namespace::{Namespace, Owner};
use crate::exec::engine::{Job, Progress};
use crate::request::budget::Budget;
use crate::request::http::{HttpForm, HttpRequest};
use crate::request::id::render_id;
use crate::request::profile::BatchWrites;
use crate::request::route::{Place, Route, Target};
use crate::request::session::Joining;
use crate::store::cluster::lacks_replica_set;

/// The column whose object is a further condition on the row that is updated.
const FILTER: &str = "_filter";
/// The parameters that say how to import. Any other is passed on to the writes.
const OWN_PARAMETERS: [&str; 8] = ["db", "coll", "id", "sep", "props", "values", "update", "upsert"];

/// One import's target and mode.
struct Import<'a> {
    api: &'a Arc<Api>,
    principal: &'a Principal,
    sent: &'a HttpRequest,
    route: Route,
    ns: Namespace,
}

impl Api {
    /// Whether `call` is an import, and not a write to a mounted collection of that name.
    pub fn is_csv_import(call: &ApiCall) -> bool {
        let route = &call.request.route;
        let is_collection =
            matches!(route.target, Target::Collection(..)) && Self::is_stored(route, &call.snapshot);
        call.request.method == Method::POST && route.segments == ["csv"] && !is_collection
    }

    /// Stores every row of the file, or none. Returns whether it has any.
    pub async fn import_csv(self: &Arc<Self>, call: &ApiCall) -> Result<bool> {
        let request = call.request.http();
        let required = |name| {
            let value = request.only_parameter(name)?.filter(|value| !value.is_empty());
            value.ok_or_else(|| Error::invalid(format!("`{name}` is required")))
        };
        if call.profile.joins.is_some() {
            return Err(Error::invalid("An import is a transaction of its own, and takes no `sid`"));
        }
        if request.parameter("undo").is_some() {
            return Err(Error::invalid("An import takes no `undo`"));
        }
        let ns = Namespace::new(required("db")?, required("coll")?);
        let (updates, upserts) = (flag(request, "update", false)?, flag(request, "upsert", true)?);
        let route = Route::to_collection(&ns, &self.settings.mounts);
        let (method, place) =
            if updates { (Method::PATCH, Place::AnyDocument) } else { (Method::POST, Place::Itself) };
        let written = route.as_ref().map(|route| route.at(place));
        self.gate(&call.snapshot, &call.principal).check_may_admit(&method, written.as_ref())?;
        self.settings.check_namespace(&ns)?;
        let route = route.ok_or_else(|| Error::not_found(format!("No mount serves `{ns}`")))?;
        if ns.chunks().is_some() && call.snapshot.collection(&ns).is_none_or(|found| found.is_bucket()) {
            return Err(Error::invalid("A bucket holds files, and takes no rows"));
        }
        if updates && !self.settings.may_be_resource(&ns) {
            return Err(Error::invalid("update=true cannot change users, permissions, apps or schemas"));
        }
        if updates && request.parameter("id").is_none() {
            return Err(Error::invalid("update=true needs `id`, the column that holds each row's id"));
        }
        let rows = self.rows_of(request)?;
        if rows.is_empty() {
            return Ok(false);
        }
        let import = Import { api: self, principal: &call.principal, sent: request, route, ns };
        import.create_collection().await?;
        if updates {
            import.update(rows, upserts, call).await?
        } else {
            import.insert(rows).await?
        }
        Ok(true)
    }

    fn rows_of(&self, request: &HttpRequest) -> Result<Vec<Row>> {
        if request.media_type().as_deref() != Some("text/csv") {
            return Err(Error::invalid("The Content-Type must be text/csv"));
        }
        let options = request.header(CONTENT_TYPE).unwrap_or_default().to_lowercase();
        let charset = options.split(';').find_map(|option| option.trim().strip_prefix("charset="));
        let text = decode(request.raw_body(), charset.map(|name| name.trim_matches('"')))?;
        let (named_separator, text) = split_separator_line(&text);
        let column =
            |text: &str| text.parse().map_err(|_| Error::invalid("`id` must be a column's number, from 0"));
        let format = CsvFormat {
            separator: separator(request.parameter("sep").or(named_separator).unwrap_or(","))?,
            id_column: request.only_parameter("id")?.map(column).transpose()?,
            max_depth: self.settings.limits.max_depth,
        };
        let (names, values) =
            (Vec::from_iter(request.parameters("props")), Vec::from_iter(request.parameters("values")));
        if names.len() != values.len()
            || names.iter().any(|name| name.is_empty() || name.starts_with('$') || name.contains('\0'))
        {
            return Err(Error::invalid("Each of `props` must be a field's name, and have one of `values`"));
        }
        let added: Document = names
            .into_iter()
            .zip(values)
            .map(|(name, value)| (name.to_owned(), format.value(value)))
            .collect();
        self.check_room_for(text, format.separator, &added)?;
        let mut rows = format.rows(text)?;
        rows.iter_mut().for_each(|row| row.fields.extend(added.clone()));
        Ok(rows)
    }

    /// Each row repeats the names of the columns and all of `props`, so a small file can make large documents.
    fn check_room_for(&self, text: &str, separator: u8, added: &Document) -> Result<()> {
        let lines = || text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
        let (count, cells) = (lines().count(), text.bytes().filter(|byte| *byte == separator).count());
        self.memory.check_values(cells + count * (1 + added.len()))?;
        let repeated = lines().next().map_or(0, str::len) + added.to_vec()?.len();
        if count.saturating_mul(repeated) > self.settings.limits.max_response_bytes {
            return Err(Error::limit("The file's documents would be larger than limits.max_response_bytes")
                .with_hint("Send it in parts."));
        }
        Ok(())
    }
}

impl Import<'_> {
    /// Permissions may ask about the import's headers and parameters, so each of its requests has them.
    fn request(&self, method: Method, route: &Route) -> HttpRequest {
        let mut request = self.sent.derive(method, route.path());
        request.query.retain(|(name, _)| !OWN_PARAMETERS.contains(&name.as_str()));
        request
    }

    fn call(&self, request: HttpRequest) -> Result<ApiCall> {
        self.api.call(self.principal.clone(), request)
    }

    /// Makes what is missing of the database and the collection, with the caller's own right to do so.
    async fn create_collection(&self) -> Result<()> {
        let (database, collection) =
            (Owner::Database(self.ns.db.clone()), Owner::Collection(self.ns.clone()));
        if self.api.store.snapshot()?.has(&collection) {
            return Ok(());
        }
        let of_database =
            Route::to(&Target::Database(self.ns.db.clone(), Place::Itself), &self.api.settings.mounts);
        for (owner, route) in [(database, of_database), (collection, Some(self.route.clone()))] {
            if let Some(route) = route
                && !self.api.store.discover(&owner).await?.has(&owner)
            {
                self.api.run(self.call(self.request(Method::PUT, &route))?).await?;
            }
        }
        Ok(())
    }

    async fn insert(&self, rows: Vec<Row>) -> Result<()> {
        let (lines, documents): (Vec<usize>, Vec<Bson>) =
            rows.into_iter().map(|row| (row.line, row.fields.into())).unzip();
        let mut request = self.request(Method::POST, &self.route);
        request.set_body(documents.into());
        let mut call = self.call(request)?;
        call.profile.writes.batches = BatchWrites::WholeFile;
        let stored = self.api.run(call).await.map(drop);
        stored.map_err(|error| error.renaming_element(|index| Some(format!("Line {}", lines.get(index)?))))
    }

    async fn update(&self, rows: Vec<Row>, upserts: bool, call: &ApiCall) -> Result<()> {
        let (engine, user) = (&self.api.engine, self.principal);
        if call.snapshot.is_standalone {
            return Err(lacks_replica_set("An import needs a transaction"));
        }
        let (budget, progress) = (
            Budget::new(call.profile.timeout, self.api.settings.limits.max_response_bytes),
            Progress::default(),
        );
        let session = OwnSession { api: self.api, id: engine.sessions.open(user)? };
        let number = engine
            .begin(user, session.id)
            .await?
            .ok_or_else(|| Error::internal("a new session is in use"))?;
        for Row { line, fields } in rows {
            let updating = async {
                budget.time_left().map_err(|late| late.with_hint("Send the file in parts."))?;
                let mut call = self.call(self.patch(fields, upserts)?)?;
                call.profile.joins = Some(Joining { session: session.id, transaction: Some(number) });
                self.api.run(call).await
            };
            match updating.await {
                Ok(_) => {}
                Err(error) if error.code() == ErrorCode::NotFound && !upserts => {}
                Err(mut error) => {
                    // A denial has no body, and this one has a line to name.
                    if error.is(&ErrorCase::Denied) {
                        error.case = None;
                        if upserts && error.hint().is_none() {
                            error = error.with_hint("Without upsert=false, they need allowWriteMode.");
                        }
                    }
                    return Err(error.within(format_args!("Line {line}")).with_nothing_stored());
                }
            }
        }
        let ApiCall { snapshot, principal, request, profile } = call;
        let (json, arguments) = (JsonMode::Standard, &|| request.binding());
        let job = Job {
            snapshot,
            principal,
            profile,
            json,
            budget: &budget,
            progress: &progress,
            transaction: None,
            arguments,
        };
        engine.commit(&job, session.id, number).await
    }

    /// The PATCH that sets one row.
    fn patch(&self, mut fields: Document, upserts: bool) -> Result<HttpRequest> {
        let id = fields.remove("_id").as_ref().and_then(render_id);
        let (segment, id_type) = id.ok_or_else(|| Error::invalid("no document can have its id"))?;
        let mut request = self.request(Method::PATCH, &self.route.at(Place::Document(segment)));
        request.add("id_type", id_type);
        if upserts {
            request.add("wm", Some("upsert"));
        } else {
            match fields.remove(FILTER) {
                Some(Bson::Document(filter)) => request.add_object("filter", &filter),
                Some(Bson::String(blank)) if blank.trim().is_empty() => {}
                Some(_) => return Err(Error::invalid(format!("`{FILTER}` must be a JSON object"))),
                None => {}
            }
        }
        request.set_body(doc! { "$set": fields }.into());
        Ok(request)
    }
}

/// Closed when it is dropped, which aborts a transaction that is not committed.
struct OwnSession<'a> {
    api: &'a Api,
    id: Uuid,
}

impl Drop for OwnSession<'_> {
    fn drop(&mut self) {
        self.api.engine.sessions.close(self.id);
    }
}

fn flag(request: &HttpRequest, name: &str, usual: bool) -> Result<bool> {
    let given = request.only_parameter(name)?.map(|text| text.to_lowercase().parse());
    given.unwrap_or(Ok(usual)).map_err(|_| Error::invalid(format!("`{name}` must be true or false")))
}

/// RESTHeart reads a pattern here, so its users write a tab as `\t` and a bar as `\|`.
fn separator(given: &str) -> Result<u8> {
    match given.as_bytes() {
        br"\t" | b"tab" => Ok(b'\t'),
        [byte] | [b'\\', byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err(Error::invalid(
            "`sep` must be one ASCII character, such as %3B for a semicolon or %09 for a tab",
        )),
    }
}
