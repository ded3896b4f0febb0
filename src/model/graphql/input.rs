//! Arguments and variables, checked against their types and turned into BSON.

use async_graphql::{Name, Positioned, Value, Variables};
use async_graphql_parser::types::{BaseType, Type};
use async_graphql_value::Value as Literal;
use bson::{Bson, Document};
use indexmap::IndexMap;

use super::model::Model;
use super::scalars::Scalar;
use super::sdl::{Argument, Kind};
use super::syntax::MAX_NESTING;
use crate::base::error::{Error, Result};
use crate::model::pipeline::check_is_data;

/// The most values in one field's arguments or one variable. Defaults that hold defaults can double at each level.
const MAX_VALUES: usize = 100_000;

/// The arguments of a field as a query writes them.
pub(super) type Written = [(Positioned<Name>, Positioned<Literal>)];

/// A field's arguments, with defaults applied. One that is given an unset variable counts as left out.
pub(super) fn arguments(
    model: &Model,
    declared: &[Argument],
    written: &Written,
    variables: &Variables,
) -> Result<Document> {
    let given =
        written.iter().filter_map(|(name, value)| Some((name.node.clone(), fill(&value.node, variables)?)));
    members(model, declared, &given.collect(), 0, &mut 0)
}

/// `value` as the BSON that it stands for in a place of type `ty`.
pub(super) fn coerce(model: &Model, ty: &Type, value: &Value) -> Result<Bson> {
    coerce_at(model, ty, value, 0, &mut 0)
}

fn fill(literal: &Literal, variables: &Variables) -> Option<Value> {
    match literal {
        Literal::Variable(name) => variables.get(name).cloned(),
        Literal::List(items) => {
            Some(Value::List(items.iter().map(|item| fill(item, variables).unwrap_or_default()).collect()))
        }
        Literal::Object(fields) => {
            let fields =
                fields.iter().filter_map(|(name, field)| Some((name.clone(), fill(field, variables)?)));
            Some(Value::Object(fields.collect()))
        }
        constant => constant.clone().into_const(),
    }
}

fn coerce_at(model: &Model, ty: &Type, value: &Value, depth: usize, values: &mut usize) -> Result<Bson> {
    *values += 1;
    if *values > MAX_VALUES {
        return Err(Error::limit(format!("more than {MAX_VALUES} values, with defaults filled in")));
    }
    // The default of an input type's field may hold that type again.
    if depth > MAX_NESTING {
        return Err(Error::limit(format!("nested deeper than {MAX_NESTING} levels")));
    }
    let mismatch = || Error::invalid(format!("expected a value of type `{ty}`"));
    let name = match (&ty.base, value) {
        (_, Value::Null) => return if ty.nullable { Ok(Bson::Null) } else { Err(mismatch()) },
        (BaseType::List(item), Value::List(items)) => {
            let items = items.iter().map(|value| coerce_at(model, item, value, depth + 1, values));
            return items.collect::<Result<_>>().map(Bson::Array);
        }
        (BaseType::List(item), lone) => {
            return Ok(Bson::Array(vec![coerce_at(model, item, lone, depth + 1, values)?]));
        }
        (BaseType::Named(name), _) => name.as_str(),
    };
    match (model.sdl.kind(name), value) {
        (Some(Kind::Scalar(scalar)), _) => {
            let given = scalar.input(value).ok_or_else(|| match scalar.description() {
                Some(form) => mismatch().with_hint(form),
                None => mismatch(),
            })?;
            // Where the SDL asks for a pattern, the app's author has chosen to take one.
            if *scalar != Scalar::Regex && check_is_data(name, &given).is_err() {
                return Err(Error::invalid(
                    "arguments are data, and cannot hold operators, patterns or code",
                ));
            }
            Ok(given)
        }
        (Some(Kind::Enum(names)), _) => {
            let given = match value {
                Value::Enum(given) => given.as_str(),
                Value::String(given) => given.as_str(),
                _ => "",
            };
            let stored = model.stored_enum_value(name, given).cloned();
            stored.ok_or_else(|| mismatch().suggesting(given, names.iter().map(|value| value.name.as_str())))
        }
        (Some(Kind::Input(fields)), Value::Object(given)) => {
            members(model, fields, given, depth + 1, values).map(Bson::from)
        }
        _ => Err(mismatch()),
    }
}

fn members(
    model: &Model,
    declared: &[Argument],
    given: &IndexMap<Name, Value>,
    depth: usize,
    values: &mut usize,
) -> Result<Document> {
    if let Some(unknown) =
        given.keys().find(|name| !declared.iter().any(|member| member.name == name.as_str()))
    {
        let names = declared.iter().map(|member| member.name.as_str());
        return Err(Error::invalid(format!("`{unknown}` is unknown")).suggesting(unknown, names));
    }
    let mut document = Document::new();
    for member in declared {
        match given.get(member.name.as_str()).or(member.default.as_ref()) {
            Some(value) => {
                let value = coerce_at(model, &member.ty, value, depth, values);
                document.insert(
                    &member.name,
                    value.map_err(|error| error.within(format_args!("`{}`", member.name)))?,
                );
            }
            None if member.ty.nullable => {}
            None => return Err(Error::invalid(format!("`{}` is required", member.name))),
        }
    }
    Ok(document)
}
