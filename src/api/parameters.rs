//! Reads query parameters and headers into typed values.

use bson::{Bson, Document};
use http::header::IF_MATCH;
use mongodb::options::{Acknowledgment, Hint, ReadConcern, ReadPreference, WriteConcern};

use crate::base::document::{
    LOGICAL, ON_FIELD, all_of, as_number, find_key, malformed_list, unknown_filter_operator,
};
use crate::base::ejson::JsonMode;
use crate::base::error::{Error, Result};
use crate::config::settings::{EtagPolicy, Settings};
use crate::request::http::{HttpRequest, parse_object};
use crate::request::operation::{Concerns, Counting, Page, Precondition, Profile, WriteMode};

const HTTP_PAGESIZE: u32 = 100;
const AGENT_PAGESIZE: u32 = 50;
/// RESTHeart parameters that Docent lacks. Ignoring one would change what its request means.
const UNSUPPORTED: [(&str, &str); 3] =
    [("sid", "Client sessions"), ("txn", "Client transactions"), ("cache", "Cached cursors")];

/// The parameters of one request.
#[derive(Clone, Copy)]
pub(crate) struct Parameters<'a> {
    pub request: &'a HttpRequest,
    pub settings: &'a Settings,
    pub profile: &'a Profile,
}

impl<'a> Parameters<'a> {
    pub fn max_depth(&self) -> usize {
        self.settings.limits.max_depth
    }

    /// A parameter that cannot repeat. Otherwise a predicate might judge one value, and another be used.
    pub fn one(&self, name: &'a str) -> Result<Option<&'a str>> {
        let mut values = self.request.parameters(name);
        let first = values.next().map(str::trim);
        if values.next().is_some() {
            Err(Error::invalid(format!("`{name}` is given twice")))
        } else {
            Ok(first)
        }
    }

    pub fn number(&self, name: &'a str, range: std::ops::RangeInclusive<u32>) -> Result<Option<u32>> {
        let wanted = format!("`{name}` must be a whole number from {} to {}", range.start(), range.end());
        let parse = |text: &str| match text.parse::<i128>() {
            Ok(number) if number > i128::from(*range.end()) => Err(Error::limit(wanted)),
            Ok(number) if number >= i128::from(*range.start()) => Ok(number as u32),
            _ => Err(Error::invalid(wanted)),
        };
        self.one(name)?.map(parse).transpose()
    }

    pub fn object(&self, name: &'a str) -> Result<Document> {
        self.one(name)?
            .filter(|text| !text.is_empty())
            .map_or(Ok(Document::new()), |text| parse_object(name, text, self.max_depth()))
    }

    pub fn refuse_unsupported(&self) -> Result<()> {
        if let Some((name, feature)) =
            UNSUPPORTED.iter().find(|(name, _)| self.request.parameter(name).is_some())
        {
            return Err(Error::unsupported(format!("{feature} (`{name}`) are not supported")));
        }
        match self.one("rep")?.map(str::to_lowercase).as_deref() {
            None | Some("standard" | "s") => Ok(()),
            Some(other) => Err(Error::invalid(format!(
                "rep={other} is not supported; only the standard representation is"
            ))),
        }
    }

    pub fn json_mode(&self) -> Result<JsonMode> {
        Ok(match self.one("jsonMode")?.map(str::to_lowercase).as_deref() {
            _ if self.profile.agent().is_some() => JsonMode::Agent,
            Some("strict") => JsonMode::Legacy,
            Some("relaxed") => JsonMode::Relaxed,
            Some("extended") => JsonMode::Canonical,
            Some("shell") => {
                return Err(Error::invalid("jsonMode=shell is not JSON, and is not supported")
                    .with_hint("Use jsonMode=extended."));
            }
            _ => JsonMode::Standard,
        })
    }

    pub fn page(&self) -> Result<Page> {
        let most = self.settings.limits.max_pagesize;
        let (least, usual) =
            if self.profile.agent().is_some() { (1, AGENT_PAGESIZE) } else { (0, HTTP_PAGESIZE) };
        Ok(Page {
            number: self.number("page", 1..=i32::MAX as u32)?.unwrap_or(1),
            size: self.number("pagesize", least..=most)?.unwrap_or(usual.min(most)),
        })
    }

    /// Refuses the blacklisted operators, wherever in `document` they are.
    pub fn police(&self, document: &Document) -> Result<()> {
        let blacklist = &self.settings.mongo.filter_operator_blacklist;
        match find_key(document, &|key| blacklist.iter().any(|name| name.eq_ignore_ascii_case(key))) {
            Some(name) => Err(Error::denied(format!("`{name}` is not allowed on this server"))),
            None => Ok(()),
        }
    }

    /// `filter` and `shardkey`, joined.
    pub fn filter(&self) -> Result<Document> {
        let filter = all_of([self.request.filter(self.max_depth())?, self.object("shardkey")?]);
        self.police(&filter)?;
        match unknown_filter_operator(&filter) {
            Some(name) if ON_FIELD.contains(&name) => Err(Error::invalid(format!(
                "`{name}` must be under a field, as in {{\"field\": {{\"{name}\": …}}}}"
            ))),
            Some(name) => Err(Error::invalid(format!("`{name}` is not a query operator in that place"))
                .suggesting(name, ON_FIELD.into_iter().chain(LOGICAL).filter(|known| *known != name))),
            None => malformed_list(&filter).map_or(Ok(filter), |cause| Err(Error::invalid(cause))),
        }
    }

    pub fn keys(&self) -> Result<Document> {
        let mut keys = Document::new();
        for text in self.request.parameters("keys").filter(|text| !text.trim().is_empty()) {
            keys.extend(parse_object("keys", text, self.max_depth())?);
        }
        self.police(&keys).map(|()| keys)
    }

    pub fn sort(&self) -> Result<Option<Document>> {
        let name = if self.request.parameter("sort_by").is_some() { "sort_by" } else { "sort" };
        let sort = self.ordering(name)?;
        let is_order = |order: &Bson| {
            as_number(order).is_some_and(|order| order.abs() == 1.0)
                || order.as_document().is_some_and(|order| order.contains_key("$meta"))
        };
        match sort.iter().flatten().find(|(field, order)| field.is_empty() || !is_order(order)) {
            Some((field, _)) => {
                Err(Error::invalid(format!("`{name}`: the order of `{field}` must be 1 or -1")))
            }
            None => Ok(sort),
        }
    }

    pub fn hint(&self) -> Result<Option<Hint>> {
        // A `+` that was not encoded arrives as a space.
        match self
            .request
            .parameter("hint")
            .filter(|text| !text.is_empty() && !text.starts_with(['{', '+', '-', ' ']))
        {
            Some(_) => Ok(self.one("hint")?.map(|name| Hint::Name(name.to_owned()))),
            None => Ok(self.ordering("hint")?.map(Hint::Keys)),
        }
    }

    /// Repeats of `{"a": 1}`, `a`, `+a` or `-a`.
    fn ordering(&self, name: &'a str) -> Result<Option<Document>> {
        let mut ordering = None;
        for text in self.request.parameters(name).map(str::trim).filter(|text| !text.is_empty()) {
            let keys: &mut Document = ordering.get_or_insert_default();
            match text.strip_prefix('-') {
                _ if text.starts_with(['{', '[']) => keys.extend(parse_object(name, text, self.max_depth())?),
                _ if text.contains([',', '\0']) => {
                    return Err(Error::invalid(format!(
                        "`{name}` takes one field, or a JSON object of several"
                    )));
                }
                Some(field) => drop(keys.insert(field, -1)),
                None => drop(keys.insert(text.trim_start_matches('+'), 1)),
            }
        }
        Ok(ordering)
    }

    pub fn counting(&self) -> Result<Option<Counting>> {
        Ok(self.one("count")?.map(|how| {
            if how.eq_ignore_ascii_case("estimated") { Counting::Estimated } else { Counting::Exact }
        }))
    }

    pub fn cursor(&self) -> Result<Option<String>> {
        Ok(self.one("cursor")?.map(str::to_owned))
    }

    pub fn expand(&self) -> Result<Vec<String>> {
        let most = self.settings.limits.max_expand_depth;
        let paths = self
            .request
            .parameters("expand")
            .flat_map(|text| text.split(','))
            .map(str::trim)
            .filter(|path| !path.is_empty());
        let check = |path: &str| match path.split('.').count() {
            depth if depth > most => Err(Error::limit(format!(
                "`{path}` is deeper than {most} relations (limits.max_expand_depth)"
            ))),
            _ => Ok(path.to_owned()),
        };
        paths.map(check).collect()
    }

    pub fn write_mode(&self, usual: WriteMode) -> Result<WriteMode> {
        Ok(match self.one("writeMode")?.or(self.one("wm")?).map(str::to_lowercase).as_deref() {
            Some("insert") => WriteMode::Insert,
            Some("update") => WriteMode::Update,
            Some("upsert") => WriteMode::Upsert,
            _ => usual,
        })
    }

    pub fn precondition(&self, policy: EtagPolicy) -> Precondition {
        let demanded = self.request.parameter("checkEtag").is_some()
            || policy.demands(self.request.method == http::Method::DELETE);
        // A header that is not text must still fail to match.
        let if_match = self
            .request
            .headers
            .get(IF_MATCH)
            .map(|value| bare_etag(value.to_str().unwrap_or_default()).to_owned());
        Precondition { if_match, demanded }
    }

    pub fn concerns(&self) -> Result<Concerns> {
        let unknown = |name: &str, given: &str, known: &[&'static str]| {
            Error::invalid(format!("`{given}` is not a {name}")).suggesting(given, known.iter().copied())
        };
        let spelling = |text: &str| text.to_lowercase().replace('_', "");
        let read = self.one("readConcern")?.map(|text| match spelling(text).as_str() {
            "default" => Ok(None),
            level @ ("local" | "majority" | "linearizable" | "available" | "snapshot") => {
                Ok(Some(ReadConcern::custom(level)))
            }
            _ => Err(unknown(
                "readConcern",
                text,
                &["local", "majority", "linearizable", "available", "snapshot"],
            )),
        });
        let write = self.one("writeConcern")?.map(|text| {
            match (spelling(text).as_str(), text.trim_start_matches(['w', 'W']).parse::<u32>()) {
                ("acknowledged", _) => Ok(None),
                ("majority", _) => Ok(Some(WriteConcern::majority())),
                ("journaled", _) => Ok(Some(WriteConcern::builder().journal(true).build())),
                (_, Ok(nodes @ 1..=50)) => {
                    Ok(Some(WriteConcern::builder().w(Acknowledgment::Nodes(nodes)).build()))
                }
                _ => Err(unknown(
                    "supported writeConcern",
                    text,
                    &["majority", "w1", "w2", "w3", "journaled", "acknowledged"],
                )),
            }
        });
        let preference = self.one("readPreference")?.map(|text| match spelling(text).as_str() {
            "primary" => Ok(ReadPreference::Primary),
            "primarypreferred" => Ok(ReadPreference::PrimaryPreferred { options: None }),
            "secondary" => Ok(ReadPreference::Secondary { options: None }),
            "secondarypreferred" => Ok(ReadPreference::SecondaryPreferred { options: None }),
            "nearest" => Ok(ReadPreference::Nearest { options: None }),
            _ => Err(unknown(
                "readPreference",
                text,
                &["primary", "primaryPreferred", "secondary", "secondaryPreferred", "nearest"],
            )),
        });
        Ok(Concerns {
            read: read.transpose()?.flatten(),
            write: write.transpose()?.flatten(),
            preference: preference.transpose()?.map(Into::into),
        })
    }
}

/// RESTHeart's ETags have no quotes, but HTTP clients often add them.
pub(crate) fn bare_etag(text: &str) -> &str {
    text.trim().trim_start_matches("W/").trim_matches('"')
}
