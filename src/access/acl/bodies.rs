//! Which fields a caller's permissions let a body write, for contexts and refusals to name.

use bson::Bson;
use http::Method;

use super::evaluate::written_paths;
use super::facts::{Facts, Known};
use super::gate::{Gate, Standing};
use crate::base::document::{elements, path};
use crate::base::error::Error;
use crate::model::permission::{Condition, Permission};
use crate::request::route::Route;

/// The most fields of a refused body that are looked at.
const MAX_FIELDS: usize = 200;

impl Standing {
    fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.permissions.iter().flat_map(|permission| permission.predicate.conditions())
    }

    /// The fields that its permissions allow, demand or forbid by name.
    pub fn named_fields(&self) -> Vec<&str> {
        let lists = self
            .conditions()
            .filter_map(|test| if let Condition::BodyPaths(_, paths) = test { Some(paths) } else { None });
        lists.flatten().map(String::as_str).collect()
    }

    /// The query parameters that decide.
    pub fn parameters(&self) -> Vec<String> {
        let read: Vec<String> =
            self.permissions.iter().flat_map(|permission| permission.parameters()).collect();
        self.depends_on.iter().filter(|name| read.contains(name)).cloned().collect()
    }
}

impl Gate<'_> {
    /// Whether some request to `route` whose body writes `field` may be admitted.
    pub fn may_write(&self, method: &Method, route: &Route, field: &str) -> bool {
        let facts = Facts { written: Some(field), ..self.facts(method, route, None) };
        self.contenders(facts, |permission: &Permission| permission.has_flags(&facts)).next().is_some()
    }

    /// The denial of a request that another body or parameter might have got through, with the cause.
    pub(super) fn denial_in_detail(&self, facts: &Facts<'_>) -> Option<Error> {
        let (standing, request) = (self.standing(facts.method, facts.route)?, facts.request?.http());
        let body = if let Known::Is(body) = facts.body() { elements(body) } else { &[] };
        let written = body.iter().filter_map(Bson::as_document).filter_map(written_paths).flatten();
        let written: Vec<String> = written.take(MAX_FIELDS).collect();
        if let Some(field) = written.iter().find(|field| !self.may_write(facts.method, facts.route, field)) {
            return Some(Error::denied(format!(
                "Your permissions do not allow this request to write `{field}`"
            )));
        }
        let limited = standing.conditions().find_map(|test| match test {
            Condition::BodyValue(_, key, _) if written.iter().any(|field| path::overlap(field, key)) => {
                Some(key)
            }
            _ => None,
        });
        if let Some(field) = limited {
            return Some(self.denial().with_hint(format!("They allow only some values of `{field}`.")));
        }
        let missing = standing.parameters().into_iter().find(|name| request.parameter(name).is_none())?;
        Some(self.denial().with_hint(format!("They depend on `{missing}`, which is not given.")))
    }
}
