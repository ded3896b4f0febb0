//! The one walker. It knows how MongoDB reads each part of a pipeline, a filter or a projection.

use bson::{Bson, Document};

use super::operators::{EXPRESSION_OPERATORS, FIELD_OPERATORS, FILTER_OPERATORS};
use super::{Stage, stages_of};
use crate::base::document::path;
use crate::base::error::{Error, Result};

/// How MongoDB reads the value in some place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    /// A stage, or a list of them.
    Stage,
    /// Pipelines by name, as in `$facet`.
    Pipelines,
    /// A stage's options. Those that are not listed are expressions.
    Options(&'static [(&'static str, Position)]),
    /// A filter, or a list of them.
    Filter,
    /// What a filter asks of one field: operators, or a value.
    Condition,
    /// A list of conditions, as in `$all`.
    Conditions,
    /// Under `$elemMatch` or `$pull`, which take a filter or a condition.
    ElementMatch,
    /// A value that a filter compares its field with.
    Compared,
    /// `keys` or `sort` of a find.
    Projection,
    /// Where `"$a"` reads a field.
    Expression,
    /// Any other value that is never run.
    Data,
    /// Under an operator that the table lacks.
    Unknown,
}

/// Whether `key` is an operator. The three fields of a DBRef only look like one.
pub(crate) fn is_operator(key: &str) -> bool {
    key.starts_with('$') && !matches!(path::root(key), "$ref" | "$id" | "$db")
}

impl Position {
    /// The position of the value under `key`.
    pub fn under(self, key: &str) -> Self {
        self.documented(key).unwrap_or(Self::Unknown)
    }

    /// The position of an array's elements.
    pub fn of_element(self) -> Self {
        match self {
            Self::Condition | Self::ElementMatch => Self::Compared,
            Self::Conditions => Self::Condition,
            Self::Projection => Self::Expression,
            same => same,
        }
    }

    /// [`Position::under`], or `None` if `key` is an operator that the table does not have for this place.
    pub(super) fn documented(self, key: &str) -> Option<Self> {
        if !is_operator(key) {
            return match self {
                Self::Stage => None,
                Self::Pipelines => Some(Self::Stage),
                Self::Options(options) => Some(
                    options
                        .iter()
                        .find(|(name, _)| *name == key)
                        .map_or(Self::Expression, |(_, position)| *position),
                ),
                Self::Filter | Self::ElementMatch => Some(Self::Condition),
                Self::Condition | Self::Conditions => Some(Self::Compared),
                same => Some(same),
            };
        }
        let (in_filter, on_field) =
            (|| FILTER_OPERATORS.get(key).copied(), || FIELD_OPERATORS.get(key).copied());
        let expression = || EXPRESSION_OPERATORS.get(key).copied();
        match self {
            Self::Compared | Self::Data => Some(self),
            Self::Stage => Stage::named(key).map(|stage| stage.body),
            Self::Pipelines => None,
            Self::Filter => in_filter(),
            Self::Condition | Self::Conditions => on_field(),
            Self::ElementMatch => on_field().or_else(in_filter),
            Self::Projection if key == "$elemMatch" => Some(Self::ElementMatch),
            Self::Projection if key == "$natural" => Some(Self::Data),
            Self::Projection | Self::Options(_) | Self::Expression => expression(),
            // Nothing below is taken for data, since it is not known which kind of operator this is.
            Self::Unknown => {
                let is_known = Stage::named(key).is_some()
                    || expression().or_else(in_filter).or_else(on_field).is_some();
                if is_known { Some(Self::Unknown) } else { None }
            }
        }
    }

    /// Whether text that starts with `$` may name a field here.
    pub fn reads_fields(self) -> bool {
        !self.is_in_filter() && self != Self::Data
    }

    /// Whether it is a filter or a part of one, short of an `$expr`.
    pub fn is_in_filter(self) -> bool {
        matches!(
            self,
            Self::Filter | Self::Condition | Self::Conditions | Self::ElementMatch | Self::Compared
        )
    }

    /// Whether `value`, found here, is made of a filter's conditions and is not a value to compare with.
    pub fn holds_conditions(self, value: &Bson) -> bool {
        match (self, value) {
            (Self::Filter | Self::Conditions, _) | (Self::ElementMatch, Bson::Document(_)) => true,
            (Self::Condition, Bson::Document(tests)) => tests.keys().any(|key| is_operator(key)),
            _ => false,
        }
    }
}

/// One key of an object that the walker has reached.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    /// That of the object.
    pub position: Position,
    pub object: &'a Document,
    /// The key that the object is under.
    pub parent: &'a str,
    pub key: &'a str,
    pub value: &'a Bson,
}

/// Calls `visit` for each key in `object`, at any depth, that is not inside data.
pub(super) fn walk<'a>(
    object: &'a Document,
    position: Position,
    parent: &'a str,
    visit: &mut dyn FnMut(Entry<'a>) -> Result<()>,
) -> Result<()> {
    for (key, value) in object {
        visit(Entry { position, object, parent, key, value })?;
        walk_value(value, position.under(key), key, visit)?;
    }
    Ok(())
}

/// [`walk`] for any value.
pub(super) fn walk_value<'a>(
    value: &'a Bson,
    position: Position,
    parent: &'a str,
    visit: &mut dyn FnMut(Entry<'a>) -> Result<()>,
) -> Result<()> {
    match value {
        _ if matches!(position, Position::Compared | Position::Data) => Ok(()),
        Bson::Document(object) => walk(object, position, parent, visit),
        Bson::Array(items) => {
            items.iter().try_for_each(|item| walk_value(item, position.of_element(), parent, visit))
        }
        _ => Ok(()),
    }
}

/// Replaces each pipeline that `stage` holds, as a join or a `$facet` does, with what `rewrite` makes of it.
pub(crate) fn for_each_nested_pipeline(
    stage: &mut Document,
    rewrite: &mut dyn FnMut(Vec<Document>) -> Result<Vec<Document>>,
) -> Result<()> {
    rewrite_under(stage, Position::Stage, rewrite)
}

fn rewrite_under(
    object: &mut Document,
    position: Position,
    rewrite: &mut dyn FnMut(Vec<Document>) -> Result<Vec<Document>>,
) -> Result<()> {
    for (key, value) in object.iter_mut() {
        match (position.under(key), value) {
            (Position::Stage, value @ Bson::Array(_)) => {
                *value = rewrite(stages_of(std::mem::take(value))?)?.into()
            }
            (inner @ (Position::Options(_) | Position::Pipelines), Bson::Document(options)) => {
                rewrite_under(options, inner, rewrite)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Calls `visit` with the name and body of every stage, nested ones too.
pub(super) fn for_each_stage(
    stages: &[Document],
    visit: &mut dyn FnMut(&str, &Bson) -> Result<()>,
) -> Result<()> {
    let malformed = || Error::invalid("A stage is an object with one key, such as `$match`");
    for stage in stages {
        if stage.is_empty() {
            return Err(malformed());
        }
        walk(stage, Position::Stage, "", &mut |Entry { position, object, key, value, .. }| match position {
            Position::Stage if object.len() != 1 => Err(malformed()),
            Position::Stage => visit(key, value),
            Position::Unknown if Stage::named(key).is_some() && !EXPRESSION_OPERATORS.contains_key(key) => {
                visit(key, value)
            }
            _ => Ok(()),
        })?;
    }
    Ok(())
}

/// [`walk`], for changing values. `visit` gets the object's position, the key that it is under, and one of its fields.
pub(super) fn walk_mut(
    object: &mut Document,
    position: Position,
    parent: &str,
    visit: &mut dyn FnMut(Position, &str, &str, &mut Bson),
) {
    for (key, value) in object.iter_mut() {
        visit(position, parent, key, value);
        let mut pending = vec![(value, position.under(key))];
        while let Some((value, position)) = pending.pop() {
            match value {
                _ if matches!(position, Position::Compared | Position::Data) => {}
                Bson::Document(inner) => walk_mut(inner, position, key, visit),
                Bson::Array(items) => {
                    pending.extend(items.iter_mut().map(|item| (item, position.of_element())))
                }
                _ => {}
            }
        }
    }
}
