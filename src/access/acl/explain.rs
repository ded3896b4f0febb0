//! Says in words why permissions refuse a kind of request, and what one that allows it adds. For operators only.

use http::Method;

use super::Gate;
use super::facts::{Facts, Known, join_segments};
use crate::base::ejson::{JsonMode, to_json};
use crate::model::permission::{Permission, Variable};
use crate::request::route::{Place, Route, Target};

impl Gate<'_> {
    /// Why [`Gate::standing`] gives `None`.
    pub fn why_refused(&self, method: &Method, route: &Route) -> String {
        if route.writes(method)
            && let Err(error) = self.check_writable().and_then(|()| self.guard_control(method, route))
        {
            return format!("{}.", error.message());
        }
        let facts = self.facts(method, route, None);
        let Some((permission, _)) = self.contenders(facts, |_| true).next() else {
            let id = if route.is_open_ended() { "/{id}" } else { "" };
            let request = format!("{method} {}{id}", route.path());
            let roles = self.principal.roles();
            let lack = self.snapshot.acl.candidates(roles, route).find_map(|permission| {
                let variable = permission.missing_variable(&facts)?;
                Some(format!(
                    " The permission {} reads `{variable}`, which this user lacks.",
                    permission.name()
                ))
            });
            let lack = lack.unwrap_or_default();
            return match self.snapshot.acl.invalid_of(roles) {
                Some((name, fault)) => format!(
                    "No valid permission of this user's roles matches {request}.{lack} The permission {name} is invalid at `{}`, and so grants nothing anywhere.",
                    fault.path
                ),
                None => format!("No permission of this user's roles matches {request}.{lack}"),
            };
        };
        let lack = match &route.target {
            _ if !permission.published => "it has mcp.publish: never",
            _ if permission.has_flags(&facts) => match permission.missing_variable(&facts) {
                Some(variable) => &format!("its rules need `{variable}`, which this user lacks"),
                None => "its rules need a variable that this request lacks",
            },
            Target::Collection(_, Place::Bulk) if method == Method::DELETE => "it lacks allowBulkDelete",
            Target::Collection(_, Place::Bulk) => "it lacks allowBulkPatch",
            _ => "it lacks allowManagementRequests",
        };
        format!("The permission {} matches, but {lack}.", permission.name())
    }
}

impl Permission {
    /// A field of the user's document that it reads, and that the caller lacks.
    fn missing_variable(&self, facts: &Facts<'_>) -> Option<String> {
        let is_missing =
            |field: &String| matches!(Variable::User(Some(field.clone())).resolve(facts), Known::Missing);
        let missing = self.user_fields().into_iter().filter(|field| !field.is_empty()).find(is_missing)?;
        Some(format!("@user.{missing}"))
    }

    /// The rules that bind `method`: each one's name, and its JSON with variables unresolved.
    pub fn restrictions(&self, method: &Method) -> Vec<(&'static str, String)> {
        let rules = &self.rules;
        let (reads, creates) = (method == Method::GET, method == Method::POST);
        let documents = [
            ("readFilter", &rules.read_filter, !creates),
            ("writeFilter", &rules.write_filter, !reads && !creates),
            ("mergeRequest", &rules.merge, !reads && method != Method::DELETE),
        ];
        let projection =
            if reads { rules.projection.as_ref().map(|projection| projection.to_flags("")) } else { None };
        documents
            .into_iter()
            .filter(|(_, rule, binds)| *binds && !rule.is_empty())
            .map(|(name, rule, _)| (name, rule.clone()))
            .chain(projection.map(|rule| ("projectResponse", rule)))
            .map(|(name, rule)| (name, to_json(&rule.into(), JsonMode::Agent)))
            .collect()
    }
}

/// The predicate that admits `route` and all that is under it, whatever its names hold.
pub(crate) fn prefix_predicate(route: &Route) -> String {
    let quoted = |text: String| format!("'{}'", text.replace('\'', "\\'"));
    let is_plain = |name: &String| !name.contains(['/', '\\']) && !name.contains(char::is_control);
    if route.segments.iter().all(is_plain) {
        return format!("path-prefix({})", quoted(format!("/{}", route.segments.join("/"))));
    }
    let escape = |letter: char| match letter {
        _ if letter.is_control() || letter == '\\' => format!("\\x{{{:x}}}", u32::from(letter)),
        _ => regex::escape(&letter.to_string()),
    };
    let pattern: String = join_segments(&route.segments).chars().map(escape).collect();
    format!("regex({})", quoted(format!("^{pattern}(/|$)")))
}
