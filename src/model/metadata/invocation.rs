//! A call of a stored aggregation or stream.

use std::sync::Arc;

use bson::{Bson, Document};

use super::StoredPipeline;
use crate::base::document::{all_of, elements, only_field, path, single};
use crate::base::error::{Error, Result};
use crate::model::pipeline::conjuncts;
use crate::request::operation::Page;

/// A stored pipeline, and what the caller gives for its variables.
#[derive(Clone, Debug)]
pub(crate) struct Invocation {
    pub pipeline: Arc<StoredPipeline>,
    pub variables: Document,
    pub page: Page,
}

impl Invocation {
    /// The caller's value for `name`: by that exact key, or else as a path such as `range.from` or `ids[0]`.
    pub fn given(&self, name: &str) -> Option<&Bson> {
        self.variables.get(name).or_else(|| path::get(&self.variables, &dotted(name)))
    }

    /// The default that `mcp.params` declares for `name`, or for the variable of which it is a part.
    pub fn default_of(&self, name: &str) -> Option<Bson> {
        let declared = |name: &str| self.pipeline.variables.get(name)?.declared.as_ref()?.default.clone();
        let part = dotted(name);
        let whole = path::root(&part);
        if self.given(whole).is_some() {
            return declared(name);
        }
        declared(name).or_else(|| path::get(&single(whole, declared(whole)?), &part).cloned())
    }

    /// The conditions of the opening `$match` stages that compare a field with nothing but the caller's values.
    pub fn callers_conditions(&self) -> Document {
        let filters =
            self.pipeline.template.stages().map_while(|(stage, _)| stage.get_document("$match").ok());
        let bind = |condition: Document| {
            let (field, test) = only_field(&condition).filter(|(field, _)| !field.starts_with('$'))?;
            Some(single(field, self.filled(test)?))
        };
        all_of(filters.flat_map(conjuncts).filter_map(bind))
    }

    fn filled(&self, test: &Bson) -> Option<Bson> {
        let operators = test.as_document().filter(|operators| !operators.is_empty())?;
        if let Some(variable) = operators.get("$var") {
            return self.given(elements(variable).first()?.as_str()?).cloned();
        }
        let filled = operators.iter().map(|(name, operand)| Some((name.clone(), self.filled(operand)?)));
        filled.collect::<Option<Document>>().map(Bson::from)
    }

    /// Checks the caller's values against the types and enums of `mcp.params`.
    pub fn check_declared(&self) -> Result<()> {
        for (name, variable) in &self.pipeline.variables {
            let Some(declared) = &variable.declared else { continue };
            if let Some(value) = self.given(name) {
                declared.check(name, value)?;
            }
            // An exact key wins over a path, so `ids[0]` would take the place of a part of what was checked.
            let is_part = |key: &&String| *key != name && path::is_within(&dotted(key), &dotted(name));
            if let Some(part) = self.variables.keys().find(is_part)
                && declared.allowed.is_some()
            {
                return Err(Error::invalid(format!(
                    "`{name}` has an enum, so give all of it, and not `{part}`"
                )));
            }
        }
        Ok(())
    }
}

/// `ids[0]` as `ids.0`.
fn dotted(name: &str) -> String {
    name.replace('[', ".").replace(']', "")
}
