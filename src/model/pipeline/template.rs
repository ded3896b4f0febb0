//! A stored pipeline, checked once and bound for each request.

use bson::{Bson, Document};
use indexmap::IndexMap;

use super::bind::{Variables, bind_value, placeholder};
use super::stages::STAGES;
use super::{FieldEffect, Position, Stage, unquote};
use crate::base::document::{only_field, path};
use crate::base::error::{Error, Result};
use crate::base::nearest::nearest;
use crate::config::settings::Settings;

/// Stages that may hold `$var` and `$ifvar`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Template {
    steps: Vec<Step>,
    usages: IndexMap<String, Usage>,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Always(Document),
    IfBound { names: Vec<String>, then: Document, otherwise: Option<Document> },
}

/// How a pipeline uses one variable.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    /// The pipeline cannot run without it.
    pub required: bool,
    pub default: Option<Bson>,
    /// The stored field that it is compared with, before any stage reshapes documents.
    pub field: Option<String>,
}

impl Template {
    /// Checks the form of `stages`. A failure's message starts with the path of the fault.
    pub fn parse(stages: &[Bson], settings: &Settings) -> Result<Self> {
        let mut template = Self { steps: Vec::new(), usages: IndexMap::new() };
        let mut reshaped = false;
        for (index, stage) in stages.iter().enumerate() {
            let at_stage = |error: Error| error.within(format_args!("[{index}]"));
            let step = parse_step(stage).map_err(at_stage)?;
            step.stages().try_for_each(|stage| check_spelling(stage, settings)).map_err(at_stage)?;
            template.scan_step(&step, reshaped).map_err(at_stage)?;
            reshaped |= step.stages().any(|stage| Stage::of(stage).0.fields != FieldEffect::Keeps);
            template.steps.push(step);
        }
        Ok(template)
    }

    /// Every variable that the stages name, the server's `@` ones too.
    pub fn usages(&self) -> &IndexMap<String, Usage> {
        &self.usages
    }

    /// Every stage that may run, with its placeholders, and whether it depends on a variable being given.
    pub fn stages(&self) -> impl Iterator<Item = (&Document, bool)> {
        self.steps
            .iter()
            .flat_map(|step| step.stages().map(|stage| (stage, matches!(step, Step::IfBound { .. }))))
    }

    /// The name of the stage that writes a collection, if it has one.
    pub fn writing_stage(&self) -> Option<&'static str> {
        self.stages()
            .map(|(stage, _)| Stage::of(stage).0)
            .find(|stage| stage.writes())
            .map(|stage| stage.name)
    }

    /// The stages to run for these variables.
    pub fn bind(&self, variables: &impl Variables) -> Result<Vec<Document>> {
        let chosen = self.steps.iter().filter_map(|step| match step {
            Step::Always(stage) => Some(stage),
            Step::IfBound { names, then, .. } if names.iter().all(|name| variables.get(name).is_some()) => {
                Some(then)
            }
            Step::IfBound { otherwise, .. } => otherwise.as_ref(),
        });
        let bind_stage = |stage: &Document| {
            let fields = stage.iter().map(|(name, body)| {
                Ok((name.clone(), bind_value(body, Position::Stage.under(name), variables)?))
            });
            let mut bound = fields.collect::<Result<Document>>()?;
            unquote(&mut bound, Position::Stage);
            Ok(bound)
        };
        chosen.map(bind_stage).collect()
    }

    fn scan_step(&mut self, step: &Step, reshaped: bool) -> Result<()> {
        let guards = match step {
            Step::Always(_) => &[][..],
            Step::IfBound { names, .. } => names,
        };
        for name in guards {
            self.usages.entry(name.clone()).or_default();
        }
        for (name, body) in step.stages().flatten() {
            self.scan(
                body,
                Position::Stage.under(name),
                if reshaped { None } else { Some("") },
                matches!(step, Step::IfBound { .. }),
            )?;
        }
        Ok(())
    }

    /// `field` is the stored field that the filter around `value` tests, as far as that is known.
    fn scan(
        &mut self,
        value: &Bson,
        position: Position,
        field: Option<&str>,
        conditional: bool,
    ) -> Result<()> {
        let field = if position.is_in_filter() { field } else { None };
        if let Some((name, default)) = placeholder(value)? {
            let usage = self.usages.entry(name.to_owned()).or_default();
            usage.required |= default.is_none() && !conditional;
            usage.default = usage.default.take().or_else(|| default.cloned());
            usage.field =
                usage.field.take().or_else(|| field.filter(|field| !field.is_empty()).map(str::to_owned));
            return Ok(());
        }
        match value {
            Bson::Array(items) => {
                items.iter().try_for_each(|item| self.scan(item, position.of_element(), field, conditional))
            }
            Bson::Document(fields) => fields.iter().try_for_each(|(key, inner)| {
                let field = match key.as_str() {
                    "$ifvar" => return Err(Error::invalid("`$ifvar` must be a stage of its own")),
                    _ if key.starts_with('$') => field.map(str::to_owned),
                    _ => field.map(|parent| path::join(parent, key)),
                };
                self.scan(inner, position.under(key), field.as_deref(), conditional)
            }),
            _ => Ok(()),
        }
    }
}

impl Step {
    fn stages(&self) -> impl Iterator<Item = &Document> {
        let (first, second) = match self {
            Self::Always(stage) => (stage, None),
            Self::IfBound { then, otherwise, .. } => (then, otherwise.as_ref()),
        };
        std::iter::once(first).chain(second)
    }
}

fn parse_step(value: &Bson) -> Result<Step> {
    let Some(("$ifvar", condition)) = value.as_document().and_then(only_field) else {
        return parse_stage(value).map(Step::Always);
    };
    let malformed = || Error::invalid("`$ifvar` takes [name or names, stage] and an optional other stage");
    let (names, then, otherwise) = match condition.as_array().map(Vec::as_slice) {
        Some([names, then]) => (names, then, None),
        Some([names, then, otherwise]) => (names, then, Some(otherwise)),
        _ => return Err(malformed()),
    };
    let names = crate::base::document::elements(names).iter().map(|name| name.as_str().map(str::to_owned));
    Ok(Step::IfBound {
        names: names.collect::<Option<_>>().ok_or_else(malformed)?,
        then: parse_stage(then)?,
        otherwise: otherwise.map(parse_stage).transpose()?,
    })
}

fn parse_stage(value: &Bson) -> Result<Document> {
    let is_stage = |stage: &&Document| {
        only_field(stage)
            .is_some_and(|(name, _)| name.starts_with('$') && !["$var", "$ifvar"].contains(&name))
    };
    let stage = value.as_document().filter(is_stage);
    stage.cloned().ok_or_else(|| Error::invalid("a stage is an object with one key, such as `$match`"))
}

/// A misspelt stage makes its definition invalid. One unlike any is only refused when it is called.
fn check_spelling(stage: &Document, settings: &Settings) -> Result<()> {
    for name in stage.keys().filter(|name| !settings.mongo.extra_operators.contains(name)) {
        if let Some(meant) = nearest(name, STAGES.iter().map(|stage| stage.name))
            && !meant.eq_ignore_ascii_case(name)
        {
            return Err(Error::invalid(format!("`{name}` is not a stage. Did you mean `{meant}`?")));
        }
    }
    Ok(())
}
