//! An app's types, read from its SDL.

use std::collections::HashSet;

use async_graphql::{Name, Positioned, Value};
use async_graphql_parser::types as ast;
use async_graphql_parser::types::{BaseType, Type};
use indexmap::IndexMap;

use super::scalars::Scalar;
use super::syntax;
use crate::base::error::{Error, Result};

/// The most required input objects inside one input type, at any depth.
const MAX_REQUIRED_INPUTS: usize = 64;

/// The types of an app, with `extend` applied and the scalars declared.
#[derive(Debug)]
pub(crate) struct Sdl {
    /// The name of the type that holds the queries.
    pub query: String,
    /// The name of the type that holds the mutations.
    pub mutation: Option<String>,
    pub types: IndexMap<String, TypeDef>,
}

/// A named type.
#[derive(Debug)]
pub(crate) struct TypeDef {
    pub description: Option<String>,
    pub kind: Kind,
}

/// What a named type is made of.
#[derive(Debug)]
pub(crate) enum Kind {
    Scalar(Scalar),
    Object(Composite),
    Interface(Composite),
    Union(Vec<String>),
    Enum(Vec<EnumValue>),
    Input(Vec<Argument>),
}

/// An object type or an interface.
#[derive(Debug)]
pub(crate) struct Composite {
    pub implements: Vec<String>,
    pub fields: Vec<Field>,
}

/// A field of an object type or an interface.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    pub notes: Notes,
    pub arguments: Vec<Argument>,
    pub ty: Type,
}

/// An argument, or a field of an input type.
#[derive(Clone, Debug)]
pub(crate) struct Argument {
    pub name: String,
    pub notes: Notes,
    pub ty: Type,
    pub default: Option<Value>,
}

/// A value of an enum.
#[derive(Debug)]
pub(crate) struct EnumValue {
    pub name: String,
    pub notes: Notes,
}

/// What the SDL says about a member, for its readers.
#[derive(Clone, Debug)]
pub(crate) struct Notes {
    pub description: Option<String>,
    /// The reason given in `@deprecated`.
    pub deprecated: Option<String>,
}

impl Argument {
    /// Whether a caller must give it.
    pub(crate) fn is_required(&self) -> bool {
        !self.ty.nullable && self.default.is_none()
    }
}

impl Sdl {
    /// Reads SDL text. Rules that the executor checks when it builds its schema are left to it.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let document = syntax::parse_schema(text).map_err(|error| {
            let place = error.position.map(|at| format!(" at line {}, column {}", at.line, at.column));
            Error::invalid(format!("{}{}", error.message, place.unwrap_or_default()))
        })?;
        let scalars = Scalar::DECLARED.map(|scalar| {
            let description = scalar.description().map(str::to_owned);
            (scalar.name().to_owned(), TypeDef { description, kind: Kind::Scalar(scalar) })
        });
        let mut sdl = Self { query: "Query".into(), mutation: None, types: scalars.into() };
        let mut extensions = Vec::new();
        for definition in document.definitions {
            match definition {
                ast::TypeSystemDefinition::Type(ty) if ty.node.extend => extensions.push(ty.node),
                ast::TypeSystemDefinition::Type(ty) => sdl.declare(ty.node)?,
                ast::TypeSystemDefinition::Schema(roots) => {
                    sdl.query = roots.node.query.map_or(sdl.query, text_of);
                    sdl.mutation = roots.node.mutation.map(text_of).or(sdl.mutation);
                }
                ast::TypeSystemDefinition::Directive(_) => {}
            }
        }
        extensions.into_iter().try_for_each(|extension| sdl.extend(extension))?;
        if sdl.mutation.is_none() && sdl.types.contains_key("Mutation") {
            sdl.mutation = Some("Mutation".into());
        }
        sdl.check()?;
        Ok(sdl)
    }

    /// The kind of the type with this name.
    pub(crate) fn kind(&self, name: &str) -> Option<&Kind> {
        self.types.get(name).map(|ty| &ty.kind)
    }

    /// The fields of an object type or an interface. Other types have none.
    pub(crate) fn fields(&self, name: &str) -> &[Field] {
        match self.kind(name) {
            Some(Kind::Object(ty) | Kind::Interface(ty)) => &ty.fields,
            _ => &[],
        }
    }

    /// One of [`Self::fields`].
    pub(super) fn field(&self, type_name: &str, name: &str) -> Option<&Field> {
        self.fields(type_name).iter().find(|field| field.name == name)
    }

    /// The object types that a value of the named type can have.
    pub(crate) fn possible_types<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        match self.kind(name) {
            Some(Kind::Union(members)) => members.iter().map(String::as_str).collect(),
            Some(Kind::Interface(_)) => {
                let implements = |kind: &Kind| matches!(kind, Kind::Object(ty) if ty.implements.iter().any(|it| it == name));
                self.types
                    .iter()
                    .filter(|(_, ty)| implements(&ty.kind))
                    .map(|(name, _)| name.as_str())
                    .collect()
            }
            _ => vec![name],
        }
    }

    fn declare(&mut self, definition: ast::TypeDefinition) -> Result<()> {
        let name = text_of(definition.name);
        let kind = read_kind(definition.kind);
        match (self.kind(&name), &kind) {
            _ if name.starts_with("__") => Err(Error::invalid(format!("type `{name}` starts with `__`"))),
            (Some(Kind::Scalar(_)), Kind::Scalar(_)) => Ok(()),
            (Some(_), _) => Err(Error::invalid(format!("type `{name}` is already declared"))),
            (None, _) => {
                self.types.insert(
                    name,
                    TypeDef { description: definition.description.map(|text| text.node), kind },
                );
                Ok(())
            }
        }
    }

    fn extend(&mut self, extension: ast::TypeDefinition) -> Result<()> {
        let name = text_of(extension.name);
        match (self.types.get_mut(&name).map(|ty| &mut ty.kind), read_kind(extension.kind)) {
            (Some(Kind::Object(ty)), Kind::Object(more))
            | (Some(Kind::Interface(ty)), Kind::Interface(more)) => {
                ty.implements.extend(more.implements);
                ty.fields.extend(more.fields);
            }
            (Some(Kind::Union(members)), Kind::Union(more)) => members.extend(more),
            (Some(Kind::Enum(values)), Kind::Enum(more)) => values.extend(more),
            (Some(Kind::Input(fields)), Kind::Input(more)) => fields.extend(more),
            (Some(Kind::Scalar(_)), Kind::Scalar(_)) => {}
            _ => {
                return Err(Error::invalid(format!(
                    "`extend` names `{name}`, but no such type of that kind exists"
                )));
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        for root in std::iter::once(&self.query).chain(&self.mutation) {
            if !matches!(self.kind(root), Some(Kind::Object(_))) {
                return Err(Error::invalid(format!("`type {root}` is missing")));
            }
        }
        self.types.iter().try_for_each(|(name, ty)| match &ty.kind {
            Kind::Scalar(_) => Ok(()),
            Kind::Object(ty) | Kind::Interface(ty) => self.check_composite(name, ty),
            Kind::Union(members) => check_members(name, members.iter()),
            Kind::Enum(values) => check_members(name, values.iter().map(|value| &value.name)),
            Kind::Input(fields) => {
                self.check_arguments(name, fields)?;
                self.check_required_inputs(name, fields, &mut 0)
            }
        })
    }

    /// The executor follows every chain of required input objects, on the stack and with no limit.
    fn check_required_inputs(&self, owner: &str, fields: &[Argument], seen: &mut usize) -> Result<()> {
        for field in fields.iter().filter(|field| !field.ty.nullable) {
            let BaseType::Named(name) = &field.ty.base else { continue };
            let Some(Kind::Input(inner)) = self.kind(name) else { continue };
            *seen += 1;
            if *seen > MAX_REQUIRED_INPUTS {
                return Err(Error::invalid(format!(
                    "`{owner}` requires itself, or more than {MAX_REQUIRED_INPUTS} input objects"
                )));
            }
            self.check_required_inputs(owner, inner, seen)?;
        }
        Ok(())
    }

    fn check_composite(&self, name: &str, ty: &Composite) -> Result<()> {
        check_members(name, ty.fields.iter().map(|field| &field.name))?;
        for field in &ty.fields {
            let place = format!("{name}.{}", field.name);
            self.check_declared(&place, &field.ty)?;
            if !field.arguments.is_empty() {
                self.check_arguments(&place, &field.arguments)?;
            }
            for interface in &ty.implements {
                if let Some(promised) = self.field(interface, &field.name)
                    && !fits(&field.ty, &promised.ty)
                {
                    let message =
                        format!("is `{}`, but `{interface}` declares it `{}`", field.ty, promised.ty);
                    return Err(Error::invalid(format!("{place} {message}")));
                }
            }
        }
        Ok(())
    }

    fn check_arguments(&self, owner: &str, arguments: &[Argument]) -> Result<()> {
        check_members(owner, arguments.iter().map(|argument| &argument.name))?;
        arguments.iter().try_for_each(|it| self.check_declared(&format!("{owner}.{}", it.name), &it.ty))
    }

    fn check_declared(&self, place: &str, ty: &Type) -> Result<()> {
        let name = named(ty);
        if self.types.contains_key(name) {
            return Ok(());
        }
        let error = Error::invalid(format!("{place} has the unknown type `{name}`"));
        Err(error.suggesting(name, self.types.keys().map(String::as_str)))
    }
}

/// The name inside any list and non-null marks.
pub(crate) fn named(ty: &Type) -> &str {
    match &ty.base {
        BaseType::Named(name) => name,
        BaseType::List(item) => named(item),
    }
}

/// Whether `given` is `expected`, or differs only by ruling out nulls.
pub(super) fn fits(given: &Type, expected: &Type) -> bool {
    (expected.nullable || !given.nullable)
        && match (&given.base, &expected.base) {
            (BaseType::List(given), BaseType::List(expected)) => fits(given, expected),
            (given, expected) => given == expected,
        }
}

fn check_members<'a>(owner: &str, mut names: impl ExactSizeIterator<Item = &'a String>) -> Result<()> {
    if names.len() == 0 {
        return Err(Error::invalid(format!("`{owner}` is empty")));
    }
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::invalid(format!("{owner}.{name} is declared twice"))),
        None => Ok(()),
    }
}

fn text_of(name: Positioned<Name>) -> String {
    name.node.to_string()
}

fn read_kind(kind: ast::TypeKind) -> Kind {
    match kind {
        ast::TypeKind::Scalar => Kind::Scalar(Scalar::Custom),
        ast::TypeKind::Object(ty) => Kind::Object(read_composite(ty.implements, ty.fields)),
        ast::TypeKind::Interface(ty) => Kind::Interface(read_composite(ty.implements, ty.fields)),
        ast::TypeKind::Union(ty) => Kind::Union(ty.members.into_iter().map(text_of).collect()),
        ast::TypeKind::InputObject(ty) => Kind::Input(ty.fields.into_iter().map(read_argument).collect()),
        ast::TypeKind::Enum(ty) => {
            let values = ty.values.into_iter().map(|Positioned { node, .. }| EnumValue {
                name: text_of(node.value),
                notes: read_notes(node.description, &node.directives),
            });
            Kind::Enum(values.collect())
        }
    }
}

fn read_composite(
    implements: Vec<Positioned<Name>>,
    fields: Vec<Positioned<ast::FieldDefinition>>,
) -> Composite {
    let fields = fields.into_iter().map(|Positioned { node, .. }| Field {
        name: text_of(node.name),
        notes: read_notes(node.description, &node.directives),
        arguments: node.arguments.into_iter().map(read_argument).collect(),
        ty: node.ty.node,
    });
    Composite { implements: implements.into_iter().map(text_of).collect(), fields: fields.collect() }
}

fn read_argument(Positioned { node, .. }: Positioned<ast::InputValueDefinition>) -> Argument {
    Argument {
        name: text_of(node.name),
        notes: read_notes(node.description, &node.directives),
        ty: node.ty.node,
        default: node.default_value.map(|value| value.node),
    }
}

fn read_notes(
    description: Option<Positioned<String>>,
    directives: &[Positioned<ast::ConstDirective>],
) -> Notes {
    let directive = directives.iter().find(|directive| directive.node.name.node == "deprecated");
    let deprecated =
        directive.map(|directive| match directive.node.get_argument("reason").map(|it| &it.node) {
            Some(Value::String(reason)) => reason.clone(),
            _ => "No longer supported".to_owned(),
        });
    Notes { description: description.map(|text| text.node), deprecated }
}
