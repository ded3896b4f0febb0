//! Registers an app's types with the executor.

use std::sync::Arc;

use async_graphql::dynamic::{self, Schema, TypeRef};
use async_graphql_parser::types::{BaseType, Type};

use super::hooks::Hooks;
use super::model::Model;
use super::resolve::Resolver;
use super::sdl::{Argument, Composite, Field, Kind, Notes, Sdl, TypeDef};
use super::syntax::MAX_NESTING;
use crate::base::error::{Error, Result};

/// The executor's builders share these methods, but no trait.
macro_rules! described {
    ($builder:expr, $description:expr) => {
        match ($builder, $description) {
            (builder, Some(text)) => builder.description(text),
            (builder, None) => builder,
        }
    };
}

macro_rules! noted {
    ($builder:expr, $notes:expr) => {{
        let Notes { description, deprecated } = $notes;
        match (described!($builder, description), deprecated) {
            (builder, Some(reason)) => builder.deprecation(Some(reason)),
            (builder, None) => builder,
        }
    }};
}

pub(super) fn build(model: &Model) -> Result<Schema> {
    let sdl = &model.sdl;
    let builder = Schema::build(&sdl.query, sdl.mutation.as_deref(), None)
        .limit_recursive_depth(MAX_NESTING)
        .extension(Hooks);
    let types = sdl.types.iter().filter_map(|(name, ty)| named_type(model, name, ty));
    let schema = types.fold(builder, dynamic::SchemaBuilder::register).finish();
    schema.map_err(|error| Error::invalid(error.0))
}

fn named_type(model: &Model, name: &str, TypeDef { description, kind }: &TypeDef) -> Option<dynamic::Type> {
    Some(match kind {
        Kind::Scalar(scalar) if scalar.is_standard() => return None,
        Kind::Scalar(_) => described!(dynamic::Scalar::new(name), description).into(),
        Kind::Object(ty) => {
            let object = ty.implements.iter().fold(dynamic::Object::new(name), dynamic::Object::implement);
            let fields = ty.fields.iter().map(|field| object_field(model, name, ty, field));
            described!(fields.fold(object, dynamic::Object::field), description).into()
        }
        Kind::Interface(ty) => {
            let fields = ty.fields.iter().map(|field| {
                let built =
                    noted!(dynamic::InterfaceField::new(&field.name, type_ref(&field.ty)), &field.notes);
                field.arguments.iter().map(input_value).fold(built, dynamic::InterfaceField::argument)
            });
            described!(fields.fold(dynamic::Interface::new(name), dynamic::Interface::field), description)
                .into()
        }
        Kind::Union(members) => described!(
            members.iter().fold(dynamic::Union::new(name), dynamic::Union::possible_type),
            description
        )
        .into(),
        Kind::Enum(values) => {
            let items = values.iter().map(|value| noted!(dynamic::EnumItem::new(&value.name), &value.notes));
            described!(dynamic::Enum::new(name).items(items), description).into()
        }
        Kind::Input(fields) => {
            let input = fields
                .iter()
                .map(input_value)
                .fold(dynamic::InputObject::new(name), dynamic::InputObject::field);
            described!(input, description).into()
        }
    })
}

fn object_field(model: &Model, type_name: &str, owner: &Composite, field: &Field) -> dynamic::Field {
    let field = Field { ty: promised_type(&model.sdl, owner, field).clone(), ..field.clone() };
    let resolver = Arc::new(Resolver::new(model, type_name, field.clone()));
    let built =
        dynamic::Field::new(&field.name, type_ref(&field.ty), move |context| resolver.resolve(context));
    field.arguments.iter().map(input_value).fold(noted!(built, &field.notes), dynamic::Field::argument)
}

/// The executor refuses `String!` where an interface says `String`, so the interface's type stands.
fn promised_type<'a>(sdl: &'a Sdl, owner: &Composite, field: &'a Field) -> &'a Type {
    let promised = owner.implements.iter().find_map(|interface| sdl.field(interface, &field.name));
    &promised.unwrap_or(field).ty
}

fn input_value(argument: &Argument) -> dynamic::InputValue {
    let value = noted!(dynamic::InputValue::new(&argument.name, type_ref(&argument.ty)), &argument.notes);
    match &argument.default {
        Some(default) => value.default_value(default.clone()),
        None => value,
    }
}

fn type_ref(ty: &Type) -> TypeRef {
    let nullable = match &ty.base {
        BaseType::Named(name) => TypeRef::named(name.as_str()),
        BaseType::List(item) => TypeRef::List(Box::new(type_ref(item))),
    };
    if ty.nullable { nullable } else { TypeRef::NonNull(Box::new(nullable)) }
}
