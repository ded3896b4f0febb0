//! What a permission's `mongo` block means for one request.

use std::cell::RefCell;

use bson::{Bson, Document};
use http::Method;

use super::facts::{Facts, Known};
use crate::base::error::{Error, Result};
use crate::model::permission::{Permission, Rules, Variable, variables_in};
use crate::model::pipeline::{OperatorPolicy, Position, check_is_data, substitute};
use crate::request::http::HttpForm;
use crate::request::route::{Place, Target};

impl Permission {
    /// Whether it has every flag that the request needs. Without one, the next permission is tried.
    pub(crate) fn has_flags(&self, facts: &Facts<'_>) -> bool {
        let Facts { method, route, request, .. } = *facts;
        let is_bulk = matches!(route.target, Target::Collection(_, Place::Bulk));
        let sets_mode = || {
            request
                .map(HttpForm::http)
                .is_some_and(|request| request.parameter("wm").or(request.parameter("writeMode")).is_some())
        };
        (self.rules.management || !route.manages(method))
            && (self.rules.bulk_patch || !(is_bulk && method == Method::PATCH))
            && (self.rules.bulk_delete || !(is_bulk && method == Method::DELETE))
            && (self.rules.write_mode || !(route.writes(method) && sets_mode()))
    }

    /// The arguments that the rules for this request need. `None` if they need something that the caller lacks.
    pub(crate) fn needed_arguments(&self, facts: &Facts<'_>) -> Option<Vec<String>> {
        let Rules { read_filter, write_filter, merge, .. } = &self.rules;
        let used: &[&Document] = match *facts.method {
            _ if !matches!(facts.route.target, Target::Collection(..)) => &[],
            Method::GET => &[read_filter],
            Method::POST => &[merge],
            Method::DELETE => &[read_filter, write_filter],
            _ => &[read_filter, write_filter, merge],
        };
        let mut arguments = Vec::new();
        for variable in used.iter().flat_map(|rule| variables_in(rule)) {
            match (variable.resolve(facts), &variable) {
                (Known::Missing, _) => return None,
                (Known::Open(argument), Variable::Parameter(_)) => arguments.push(argument),
                (Known::Open(argument), _) if argument == "body" => arguments.push(argument),
                _ => {}
            }
        }
        Some(arguments)
    }
}

/// A row filter with its variables replaced. One that the caller lacks, or that holds an operator, denies the request.
pub(super) fn resolve_filter(filter: &Document, facts: &Facts<'_>) -> Result<Document> {
    resolve(filter, Position::Filter, facts)
}

/// The same for `mergeRequest`.
pub(super) fn resolve_merge(merge: &Document, facts: &Facts<'_>) -> Result<Document> {
    resolve(merge, Position::Data, facts)
}

fn resolve(rule: &Document, position: Position, facts: &Facts<'_>) -> Result<Document> {
    if rule.is_empty() {
        return Ok(Document::new());
    }
    // The same `@rnd` gives the same value throughout one rule.
    let seen: RefCell<Vec<(Variable, Bson)>> = RefCell::default();
    let replace = |part: &Bson, position: Position| {
        let Some((name, variable)) =
            part.as_str().and_then(|name| Some((name, Variable::parse_in_block(name)?)))
        else {
            return Ok(None);
        };
        let earlier =
            seen.borrow().iter().find(|(known, _)| *known == variable).map(|(_, value)| value.clone());
        let value = match earlier.map_or_else(|| variable.resolve(facts), Known::Is) {
            // The request may be one that does not read, and so has not checked, its own `filter`.
            Known::Is(Bson::Document(filter)) if variable == Variable::Filter => {
                OperatorPolicy(facts.settings).check_filter(&filter)?;
                filter.into()
            }
            Known::Is(value) if check_is_data(name, &value).is_ok() => value,
            _ => {
                return Err(Error::denied(format!(
                    "Your permission needs `{name}`, which is missing or is not plain data"
                )));
            }
        };
        seen.borrow_mut().push((variable, value.clone()));
        Ok(Some(position.quote(value)))
    };
    let fields =
        rule.iter().map(|(key, value)| Ok((key.clone(), substitute(value, position.under(key), &replace)?)));
    fields.collect()
}
