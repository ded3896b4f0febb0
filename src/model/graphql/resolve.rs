//! Finds one field's value and shapes it to the field's type.

use std::sync::Arc;

use async_graphql::dynamic::{FieldFuture, FieldValue, ResolverContext};
use async_graphql::{Name, Pos, QueryPathNode, QueryPathSegment, Value};
use async_graphql_parser::types::{BaseType, Type};
use bson::Bson;

use super::input;
use super::lookup::{Lookup, Scope};
use super::model::{Mapping, Model};
use super::reply::{Classification, Fault};
use super::run::{Found, Run};
use super::sdl::{Field, Kind};
use crate::base::document::path;
use crate::base::error::{Error, Result};

/// The resolver of one field of an object type.
pub(super) struct Resolver {
    field: Field,
    mapping: Option<Mapping>,
}

/// The value whose fields a selection asks for.
struct Node {
    value: Arc<Bson>,
    /// What the top-level field gave for this branch.
    root: Arc<Bson>,
}

impl Resolver {
    pub fn new(model: &Model, type_name: &str, field: Field) -> Self {
        Self { mapping: model.mapping(type_name, &field.name), field }
    }

    pub fn resolve<'a>(self: &Arc<Self>, context: ResolverContext<'a>) -> FieldFuture<'a> {
        let (Some(run), Some(path)) = (context.ctx.data_opt::<Arc<Run>>(), &context.ctx.path_node) else {
            return FieldFuture::Value(None);
        };
        let parent = context.parent_value.downcast_ref::<Node>();
        let shaper = Shaper { run, root: parent.map(|parent| &parent.root), at: context.ctx.item.pos };
        match self.mapping.clone() {
            None => FieldFuture::Value(
                shaper.fail(path, &Error::invalid("The app has no mapping for this field")),
            ),
            Some(Mapping::Path(at)) => {
                let value = parent.and_then(|parent| path::gather(&parent.value, &at)).unwrap_or(Bson::Null);
                run.charge_value(&value);
                FieldFuture::Value(shaper.shape(&self.field.ty, Arc::new(value), path))
            }
            Some(Mapping::Lookup(lookup)) => {
                let resolver = self.clone();
                FieldFuture::new(async move {
                    Ok(match resolver.look_up(&lookup, run, parent, &context.ctx.item.node.arguments).await {
                        Ok(found) => shaper.shape_found(&resolver.field.ty, &found, path),
                        Err(error) => shaper.fail(path, &error),
                    })
                })
            }
        }
    }

    async fn look_up(
        &self,
        lookup: &Lookup,
        run: &Run,
        parent: Option<&Node>,
        written: &input::Written,
    ) -> Result<Found> {
        let arguments = input::arguments(&run.model, &self.field.arguments, written, &run.variables)?.into();
        let scope = Scope {
            arguments: &arguments,
            parent: parent.map(|parent| &*parent.value),
            root: parent.map(|parent| &*parent.root),
            user: &run.user,
        };
        let Some(stages) = lookup.bind(&scope)? else { return Ok(Found::default()) };
        drop(arguments);
        let found = run.load(&lookup.target, stages).await?;
        lookup.check_size(found.len())?;
        Ok(found)
    }
}

/// Turns stored values into the executor's. `None` is null, and any reason for it has been reported.
struct Shaper<'a> {
    run: &'a Run,
    root: Option<&'a Arc<Bson>>,
    at: Pos,
}

type Shaped = Option<FieldValue<'static>>;

impl Shaper<'_> {
    fn shape_found(&self, ty: &Type, found: &[Arc<Bson>], path: &QueryPathNode) -> Shaped {
        match &ty.base {
            BaseType::List(item) => self.shape_list(item, found.iter().cloned(), path),
            BaseType::Named(_) => self.shape(ty, found.first().cloned().unwrap_or_default(), path),
        }
    }

    fn shape(&self, ty: &Type, value: Arc<Bson>, path: &QueryPathNode) -> Shaped {
        let name = match (&ty.base, &*value) {
            (_, Bson::Null | Bson::Undefined) if ty.nullable => return None,
            (_, Bson::Null | Bson::Undefined) => {
                let message = format!("The field is `{ty}`, but its value is null");
                self.run.report(
                    Fault::new(Classification::NullValueInNonNullableField, message, self.at).at_path(path),
                );
                return None;
            }
            (BaseType::List(item), Bson::Array(items)) => {
                return self.shape_list(item, items.iter().cloned().map(Arc::new), path);
            }
            (BaseType::List(_), _) => "",
            (BaseType::Named(name), _) => name.as_str(),
        };
        let model = &self.run.model;
        let node = || {
            FieldValue::owned_any(Node { value: value.clone(), root: self.root.unwrap_or(&value).clone() })
        };
        let shaped = match model.sdl.kind(name) {
            Some(Kind::Scalar(scalar)) => {
                self.run.charge_value(&value);
                scalar.output(&value, self.run.mode).map(FieldValue::value)
            }
            Some(Kind::Enum(_)) => {
                model.enum_name(name, &value).map(|name| Value::Enum(Name::new(name)).into())
            }
            Some(Kind::Object(_)) => Some(node()),
            Some(Kind::Union(_) | Kind::Interface(_)) => match model.concrete_type(name, &value) {
                Some(concrete) => Some(node().with_type(concrete.to_owned())),
                None => {
                    return self.fail(
                        path,
                        &Error::invalid(format!("No `$typeResolver` of `{name}` fits the value")),
                    );
                }
            },
            Some(Kind::Input(_)) | None => None,
        };
        shaped.or_else(|| {
            let message = format!("The stored {:?} is not a value of `{}`", value.element_type(), ty.base);
            self.fail(path, &Error::invalid(message))
        })
    }

    fn shape_list(
        &self,
        item: &Type,
        values: impl Iterator<Item = Arc<Bson>>,
        list: &QueryPathNode,
    ) -> Shaped {
        let items = values.enumerate().map(|(index, value)| {
            let path = QueryPathNode { parent: Some(list), segment: QueryPathSegment::Index(index) };
            self.shape(item, value, &path).unwrap_or_else(|| {
                // The executor has no null for a list's item, so `hooks` passes over this placeholder.
                self.run.nullify(Some(&path));
                FieldValue::NULL
            })
        });
        Some(FieldValue::list(items))
    }

    fn fail(&self, path: &QueryPathNode, error: &Error) -> Shaped {
        self.run.report(Fault::fetching(error, self.at).at_path(path));
        None
    }
}
