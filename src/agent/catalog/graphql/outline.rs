//! An app's SDL, in the form that an agent reads before it writes a query.

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::graphql::Service;
use crate::model::graphql::sdl::{self, Argument, Field, Kind, Notes, Sdl, TypeDef};

/// The operations of an app, and every type that its executable ones reach.
#[derive(Debug, Serialize)]
pub(super) struct Outline<'a> {
    pub operations: Operations<'a>,
    pub types: IndexMap<&'a str, TypeOutline<'a>>,
}

#[derive(Debug, Serialize)]
pub(super) struct Operations<'a> {
    pub queries: Vec<Operation<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mutations: Vec<Operation<'a>>,
}

/// A field of the query type or the mutation type.
#[derive(Debug, Serialize)]
pub(super) struct Operation<'a> {
    pub name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    args: Vec<Parameter<'a>>,
    return_type: String,
    #[serde(skip_serializing_if = "Clone::clone")]
    pub executable: bool,
}

#[derive(Debug, Serialize)]
struct Parameter<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    ty: String,
    required: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<&'a async_graphql::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

/// A type's members, each as one short line of SDL.
#[derive(Debug, Default, Serialize)]
pub(super) struct TypeOutline<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    fields: IndexMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    possible_types: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    pub fn of(service: &'a Service) -> Self {
        let sdl = service.sdl();
        let queries = sdl.fields(&sdl.query);
        let mutations = sdl.mutation.iter().flat_map(|name| sdl.fields(name));
        let operations = Operations {
            queries: queries.iter().map(|field| Operation::of(field, service.answers(&field.name))).collect(),
            mutations: mutations.map(|field| Operation::of(field, false)).collect(),
        };
        let mut wanted: Vec<&str> =
            queries.iter().filter(|field| service.answers(&field.name)).flat_map(types_in).collect();
        let mut types = IndexMap::new();
        while let Some(name) = wanted.pop() {
            match sdl.types.get(name) {
                Some(TypeDef { kind: Kind::Scalar(scalar), .. }) if scalar.is_standard() => {}
                Some(ty) if !types.contains_key(name) => {
                    drop(types.insert(name, TypeOutline::of(sdl, name, ty, &mut wanted)))
                }
                _ => {}
            }
        }
        types.sort_keys();
        Self { operations, types }
    }
}

impl<'a> Operation<'a> {
    fn of(field: &'a Field, executable: bool) -> Self {
        let args = field.arguments.iter().map(|argument| Parameter {
            name: &argument.name,
            ty: argument.ty.to_string(),
            required: argument.is_required(),
            default: argument.default.as_ref(),
            description: remark(&argument.notes),
        });
        let (description, return_type) = (remark(&field.notes), field.ty.to_string());
        Self { name: &field.name, description, args: args.collect(), return_type, executable }
    }
}

impl<'a> TypeOutline<'a> {
    /// Adds the names of the types that it mentions to `wanted`.
    fn of(sdl: &'a Sdl, name: &'a str, ty: &'a TypeDef, wanted: &mut Vec<&'a str>) -> Self {
        let mut outline = Self { description: ty.description.as_deref(), ..Self::default() };
        for field in sdl.fields(name) {
            outline.fields.insert(signature(field), commented(field.ty.to_string(), &field.notes));
            wanted.extend(types_in(field));
        }
        match &ty.kind {
            Kind::Union(_) | Kind::Interface(_) => outline.possible_types = sdl.possible_types(name),
            Kind::Enum(values) => {
                outline.values = values.iter().map(|it| commented(it.name.clone(), &it.notes)).collect()
            }
            Kind::Input(fields) => {
                outline.fields = fields
                    .iter()
                    .map(|it| (it.name.clone(), commented(with_default(it), &it.notes)))
                    .collect();
                wanted.extend(fields.iter().map(|field| sdl::named(&field.ty)));
            }
            Kind::Object(_) | Kind::Scalar(_) => {}
        }
        wanted.extend(&outline.possible_types);
        outline
    }
}

fn types_in(field: &Field) -> impl Iterator<Item = &str> {
    field.arguments.iter().map(|argument| &argument.ty).chain([&field.ty]).map(sdl::named)
}

/// For example `orders(limit: Int = 10)`.
fn signature(field: &Field) -> String {
    let written = field.arguments.iter().map(|argument| {
        let description = remark(&argument.notes).map(|text| format!("{text:?} "));
        format!("{}{}: {}", description.unwrap_or_default(), argument.name, with_default(argument))
    });
    match written.collect::<Vec<_>>().join(", ") {
        arguments if arguments.is_empty() => field.name.clone(),
        arguments => format!("{}({arguments})", field.name),
    }
}

fn with_default(argument: &Argument) -> String {
    let default = argument.default.as_ref().map(|default| format!(" = {default}"));
    format!("{}{}", argument.ty, default.unwrap_or_default())
}

fn commented(text: String, notes: &Notes) -> String {
    remark(notes).map(|remark| format!("{text} # {remark}")).unwrap_or(text)
}

fn remark(notes: &Notes) -> Option<String> {
    let deprecation = notes.deprecated.as_ref().map(|reason| format!("Deprecated: {reason}"));
    notes
        .description
        .clone()
        .into_iter()
        .chain(deprecation)
        .reduce(|first, second| format!("{first} {second}"))
}
