//! From a request to a query that is known to be valid, without touching MongoDB.
//!
//! The executor validates most of it. It leaves out the types of variables, and never applies a fragment
//! on a union, so one walk here checks the first and rewrites the second.

use std::collections::HashMap;

use async_graphql::dynamic::Schema;
use async_graphql::{Name, Pos, Positioned, Value, Variables};
use async_graphql_parser::types::{
    BaseType, Directive, DocumentOperations, ExecutableDocument, Field, InlineFragment, OperationDefinition,
    OperationType, Selection, SelectionSet, Type, TypeCondition,
};
use async_graphql_value::Value as Literal;
use futures::FutureExt;

use super::model::Model;
use super::reply::{Classification, Fault};
use super::request::GraphQlRequest;
use super::sdl::{self, Argument, Kind};
use super::{Limits, bounds, input, syntax};

const MAX_QUERY_BYTES: usize = 256 << 10;
/// About what one value of an argument costs in memory, besides its own bytes.
const VALUE_OVERHEAD: usize = 64;

/// A valid query, with its fragments spread.
#[derive(Debug)]
pub(crate) struct Prepared {
    pub(super) document: ExecutableDocument,
    /// The variables that are given or have a default.
    pub(super) variables: Variables,
    /// The keys of `data`, in the order that the query asks for them.
    pub(super) keys: Vec<Name>,
}

pub(super) fn prepare(
    model: &Model,
    schema: &Schema,
    request: &GraphQlRequest,
    limits: &Limits,
) -> Result<Prepared, Vec<Fault>> {
    let document = parse(&request.query, limits)?;
    let operation = select(&document, request.operation_name.as_deref())?;
    check_variable_types(model, &document)?;
    let variables = variables(model, &operation.node, &request.variables)?;
    validate(schema, &document)?;

    let mut walk = Walk {
        model,
        document: &document,
        operation: &operation.node,
        variables: &variables,
        selections: 0,
        bytes_left: limits.max_bytes,
    };
    let selection_set = walk.selection_set(&operation.node.selection_set, &model.sdl.query)?;
    let mut keys = Vec::new();
    collect_keys(&selection_set.node, &mut keys);
    let spread = operation.position_node(OperationDefinition { selection_set, ..operation.node.clone() });
    let document =
        ExecutableDocument { operations: DocumentOperations::Single(spread), fragments: HashMap::new() };
    Ok(Prepared { document, variables, keys })
}

fn parse(query: &str, limits: &Limits) -> Result<ExecutableDocument, Fault> {
    if query.len() > MAX_QUERY_BYTES {
        let message =
            format!("The query is longer than {MAX_QUERY_BYTES} bytes. Send long values as variables.");
        return Err(Fault::too_large(message, None));
    }
    let document = syntax::parse_query(query).map_err(|error| {
        Fault::new(
            Classification::InvalidSyntax,
            format!("Invalid syntax: {}", error.message),
            error.position,
        )
    })?;
    bounds::check(&document, limits)?;
    Ok(document)
}

fn select<'a>(
    document: &'a ExecutableDocument,
    name: Option<&str>,
) -> Result<&'a Positioned<OperationDefinition>, Fault> {
    let mut candidates =
        document.operations.iter().filter(|(own, _)| name.is_none() || own.map(Name::as_str) == name);
    let operation = match (candidates.next(), candidates.next()) {
        (Some((_, operation)), None) => operation,
        (None, _) => {
            return Err(Fault::invalid(format!("Unknown operation named \"{}\"", name.unwrap_or("")), None));
        }
        _ => {
            return Err(Fault::invalid(
                "The query has several operations: choose one with `operationName`",
                None,
            ));
        }
    };
    if operation.node.ty == OperationType::Query {
        return Ok(operation);
    }
    let message = format!("A {} cannot be executed: an app's mappings only read", operation.node.ty);
    Err(Fault::new(Classification::OperationNotSupported, message, operation.pos))
}

/// The executor panics on the default value of a variable whose type it does not know.
fn check_variable_types(model: &Model, document: &ExecutableDocument) -> Result<(), Fault> {
    for variable in document.operations.iter().flat_map(|(_, operation)| &operation.node.variable_definitions)
    {
        let name = sdl::named(&variable.node.var_type.node);
        if !matches!(model.sdl.kind(name), Some(Kind::Scalar(_) | Kind::Enum(_) | Kind::Input(_))) {
            let message =
                format!("Variable ${}: `{name}` is not an input type of this app", variable.node.name.node);
            return Err(Fault::invalid(message, variable.pos));
        }
    }
    Ok(())
}

fn variables(model: &Model, operation: &OperationDefinition, given: &Variables) -> Result<Variables, Fault> {
    let mut variables = Variables::default();
    for Positioned { node: variable, pos } in &operation.variable_definitions {
        let (name, ty) = (&variable.name.node, &variable.var_type.node);
        match given.get(name).or(variable.default_value.as_ref().map(|default| &default.node)) {
            Some(value) => {
                input::coerce(model, ty, value)
                    .map_err(|error| Fault::invalid(format!("Variable ${name}: {error}"), *pos))?;
                variables.insert(name.clone(), value.clone());
            }
            None if ty.nullable => {}
            None => return Err(Fault::invalid(format!("Variable ${name} of type `{ty}` is required"), *pos)),
        }
    }
    Ok(variables)
}

/// Without a run in its data, a request stops after validation and never waits: see `hooks`.
fn validate(schema: &Schema, document: &ExecutableDocument) -> Result<(), Vec<Fault>> {
    let mut request = async_graphql::Request::new("");
    request.operation_name = document.operations.iter().find_map(|(name, _)| name.map(Name::to_string));
    request.set_parsed_query(document.clone());
    match schema.execute(request).now_or_never() {
        Some(response) if response.errors.is_empty() => Ok(()),
        Some(response) => {
            let faults = response
                .errors
                .into_iter()
                .map(|it| Fault::invalid(it.message, it.locations.first().copied()));
            Err(faults.collect())
        }
        None => Err(Fault::invalid("The query could not be validated", None).into()),
    }
}

fn collect_keys(set: &SelectionSet, keys: &mut Vec<Name>) {
    for selection in &set.items {
        match &selection.node {
            Selection::Field(field) => keys.push(field.node.response_key().node.clone()),
            Selection::InlineFragment(fragment) => collect_keys(&fragment.node.selection_set.node, keys),
            Selection::FragmentSpread(_) => {}
        }
    }
}

struct Walk<'a> {
    model: &'a Model,
    document: &'a ExecutableDocument,
    operation: &'a OperationDefinition,
    variables: &'a Variables,
    selections: usize,
    /// The memory budget for arguments, which are copied each time that a fragment is spread or a variable is used.
    bytes_left: usize,
}

impl Walk<'_> {
    fn selection_set(
        &mut self,
        set: &Positioned<SelectionSet>,
        parent: &str,
    ) -> Result<Positioned<SelectionSet>, Fault> {
        let mut items = Vec::new();
        for selection in &set.node.items {
            self.selections += 1;
            if self.selections > bounds::MAX_SELECTIONS {
                return Err(bounds::too_many_selections(selection.pos));
            }
            let directives = selection.node.directives();
            self.check_conditions(directives)?;
            for (_, value) in directives.iter().flat_map(|directive| &directive.node.arguments) {
                self.charge_literal(&value.node, value.pos)?;
            }
            if let Selection::Field(field) = &selection.node {
                for (_, value) in &field.node.arguments {
                    self.charge_literal(&value.node, value.pos)?;
                }
            }
            let (condition, inner) = match &selection.node {
                Selection::Field(field) => {
                    let field = field.position_node(self.field(field, parent)?);
                    items.push(selection.position_node(Selection::Field(field)));
                    continue;
                }
                Selection::InlineFragment(inline) => {
                    (inline.node.type_condition.as_ref(), &inline.node.selection_set)
                }
                Selection::FragmentSpread(spread) => {
                    match self.document.fragments.get(&spread.node.fragment_name.node) {
                        Some(fragment) => (Some(&fragment.node.type_condition), &fragment.node.selection_set),
                        None => continue,
                    }
                }
            };
            for on in self.conditions(condition.map(|it| it.node.on.node.as_str()), parent) {
                let fragment = InlineFragment {
                    selection_set: self.selection_set(inner, on.as_deref().unwrap_or(parent))?,
                    type_condition: on
                        .map(|on| set.position_node(TypeCondition { on: set.position_node(on) })),
                    directives: directives.clone(),
                };
                items.push(
                    selection.position_node(Selection::InlineFragment(selection.position_node(fragment))),
                );
            }
        }
        Ok(set.position_node(SelectionSet { items }))
    }

    /// The type conditions, none of them a union, that together mean `condition` inside `parent`.
    fn conditions(&self, condition: Option<&str>, parent: &str) -> Vec<Option<Name>> {
        let Some(Kind::Union(members)) = condition.and_then(|name| self.model.sdl.kind(name)) else {
            return vec![condition.map(Name::new)];
        };
        if condition == Some(parent) {
            return vec![None];
        }
        let possible = self.model.sdl.possible_types(parent);
        members
            .iter()
            .filter(|member| possible.contains(&member.as_str()))
            .map(|it| Some(Name::new(it)))
            .collect()
    }

    fn field(&mut self, field: &Positioned<Field>, parent: &str) -> Result<Field, Fault> {
        let Field { alias, name, arguments, directives, selection_set } = &field.node;
        let declared = self.model.sdl.field(parent, &name.node);
        if let Some(declared) = declared {
            for (name, value) in arguments {
                self.check_member(&declared.arguments, &name.node, &value.node, value.pos)?;
            }
            input::arguments(self.model, &declared.arguments, arguments, self.variables).map_err(
                |error| {
                    Fault::invalid(format!("Invalid argument of {parent}.{}: {error}", name.node), field.pos)
                },
            )?;
        }
        Ok(Field {
            alias: alias.clone(),
            name: name.clone(),
            arguments: arguments.clone(),
            directives: directives.clone(),
            selection_set: self.selection_set(selection_set, declared.map_or("", |it| sdl::named(&it.ty)))?,
        })
    }

    /// The `if` of `@skip` and `@include`.
    fn check_conditions(&self, directives: &[Positioned<Directive>]) -> Result<(), Fault> {
        for condition in directives.iter().filter_map(|directive| directive.node.get_argument("if")) {
            let message = match &condition.node {
                Literal::Boolean(_) => continue,
                Literal::Variable(name) => match self.variables.get(name) {
                    Some(Value::Boolean(_)) => continue,
                    _ => format!("Variable ${name} must be true or false"),
                },
                _ => "`if` must be true or false".to_owned(),
            };
            return Err(Fault::invalid(message, condition.pos));
        }
        Ok(())
    }

    fn charge_literal(&mut self, literal: &Literal, at: Pos) -> Result<(), Fault> {
        self.charge(VALUE_OVERHEAD, at)?;
        let variables = self.variables;
        match literal {
            Literal::Variable(name) => match variables.get(name) {
                Some(value) => self.charge_value(value, at),
                None => Ok(()),
            },
            Literal::String(text) => self.charge(text.len(), at),
            Literal::Enum(name) => self.charge(name.len(), at),
            Literal::List(items) => items.iter().try_for_each(|item| self.charge_literal(item, at)),
            Literal::Object(fields) => fields.values().try_for_each(|field| self.charge_literal(field, at)),
            _ => Ok(()),
        }
    }

    fn charge_value(&mut self, value: &Value, at: Pos) -> Result<(), Fault> {
        self.charge(VALUE_OVERHEAD, at)?;
        match value {
            Value::String(text) => self.charge(text.len(), at),
            Value::Enum(name) => self.charge(name.len(), at),
            Value::List(items) => items.iter().try_for_each(|item| self.charge_value(item, at)),
            Value::Object(fields) => fields.iter().try_for_each(|(name, field)| {
                self.charge(name.len(), at)?;
                self.charge_value(field, at)
            }),
            _ => Ok(()),
        }
    }

    fn charge(&mut self, bytes: usize, at: Pos) -> Result<(), Fault> {
        let message = "The arguments are too large, with fragments spread and variables filled in (limits.max_response_bytes)";
        self.bytes_left =
            self.bytes_left.checked_sub(bytes).ok_or_else(|| Fault::too_large(message.to_owned(), at))?;
        Ok(())
    }

    fn check_member(&self, declared: &[Argument], name: &str, value: &Literal, at: Pos) -> Result<(), Fault> {
        let Some(member) = declared.iter().find(|member| member.name == name) else { return Ok(()) };
        let may_be_unset = matches!(value, Literal::Variable(_)) && member.default.is_some();
        self.check_usage(
            &Type { nullable: member.ty.nullable || may_be_unset, ..member.ty.clone() },
            value,
            at,
        )
    }

    /// Refuses a variable in a place that its declared type does not fit.
    fn check_usage(&self, expected: &Type, value: &Literal, at: Pos) -> Result<(), Fault> {
        match (value, &expected.base) {
            (Literal::Variable(name), _) => {
                let mut variables = self.operation.variable_definitions.iter().map(|variable| &variable.node);
                let Some(variable) = variables.find(|variable| variable.name.node == *name) else {
                    return Ok(());
                };
                let declared = &variable.var_type.node;
                let nullable = declared.nullable && variable.default_value.is_none();
                if sdl::fits(&Type { nullable, ..declared.clone() }, expected) {
                    return Ok(());
                }
                Err(Fault::invalid(
                    format!("Variable ${name} is `{declared}`, but `{expected}` is expected here"),
                    at,
                ))
            }
            (Literal::List(items), BaseType::List(item)) => {
                items.iter().try_for_each(|it| self.check_usage(item, it, at))
            }
            (Literal::Object(fields), _) => match self.model.sdl.kind(sdl::named(expected)) {
                Some(Kind::Input(declared)) => {
                    fields.iter().try_for_each(|(name, field)| self.check_member(declared, name, field, at))
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }
}
