//! Where a value in a pipeline's rows comes from. Arrays add nothing: one has the origin of its elements.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::base::document::path;
use crate::model::schema::FieldType;

/// Past these, a value is not followed further.
const MAX_DEPTH: usize = 24;
const MAX_FIELDS: usize = 500;
const MAX_ALTERNATIVES: usize = 4;

/// What is known of a row, or of a value in it, without running the pipeline.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Unknown,
    /// A stage has dropped it, or never made it.
    Absent,
    /// It is computed, and has this type.
    Typed(FieldType),
    Stored(StoredField),
    Object(Arc<BuiltObject>),
    /// One of several that are `Typed` or `Stored`, as after `$unionWith` or `$cond`.
    Either(Arc<[Origin]>),
}

/// A field as a collection stores it. An empty path is the whole document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredField {
    pub collection: Arc<str>,
    pub path: String,
}

/// An object that a stage has made or changed.
#[derive(Clone, Debug)]
pub(crate) struct BuiltObject {
    fields: IndexMap<String, Origin>,
    /// What its other fields are read from.
    rest: Origin,
    depth: usize,
}

impl Origin {
    pub fn documents_of(collection: &str) -> Self {
        Self::Stored(StoredField { collection: collection.into(), path: String::new() })
    }

    pub fn get(&self, path: &str) -> Self {
        if path.is_empty() {
            return self.clone();
        }
        match self {
            Self::Unknown | Self::Typed(_) => Self::Unknown,
            Self::Absent => Self::Absent,
            Self::Stored(field) => Self::Stored(StoredField {
                collection: field.collection.clone(),
                path: path::join(&field.path, path),
            }),
            Self::Either(origins) => Self::either(origins.iter().map(|origin| origin.get(path))),
            Self::Object(object) => {
                let (name, inner) = path.split_once('.').unwrap_or((path, ""));
                match object.fields.get(name) {
                    Some(field) => field.get(inner),
                    // An element has its array's own origin.
                    None if path::is_position(name) && !path::is_position(path::root(inner)) => {
                        self.get(inner)
                    }
                    None => object.rest.get(path),
                }
            }
        }
    }

    /// This object, with `value` at `path`.
    #[must_use]
    pub fn with(self, path: &str, value: Self) -> Self {
        if path.matches('.').count() >= MAX_DEPTH {
            return Self::Unknown;
        }
        let (name, value) = match path.split_once('.') {
            Some((name, inner)) => (name, self.get(name).with(inner, value)),
            None => (path, value),
        };
        let value = if value.depth() < MAX_DEPTH { value } else { Self::Unknown };
        let mut object = match self {
            Self::Object(object) => Arc::unwrap_or_clone(object),
            rest => BuiltObject { fields: IndexMap::new(), rest, depth: 1 },
        };
        object.depth = object.depth.max(value.depth() + 1);
        object.fields.insert(name.to_owned(), value);
        if object.fields.len() > MAX_FIELDS { Self::Unknown } else { Self::Object(Arc::new(object)) }
    }

    /// A value that may be any of `origins`.
    pub fn either(origins: impl IntoIterator<Item = Self>) -> Self {
        let mut present: Vec<Self> =
            origins.into_iter().filter(|origin| !matches!(origin, Self::Absent)).collect();
        if present.len() <= 1 {
            return present.pop().unwrap_or(Self::Absent);
        }
        if present.iter().any(|origin| matches!(origin, Self::Object(_))) {
            return Self::either_object(&present);
        }
        let mut plain = Vec::new();
        for origin in present {
            match origin {
                Self::Typed(_) | Self::Stored(_) => plain.push(origin),
                Self::Either(more) => plain.extend(more.iter().cloned()),
                _ => return Self::Unknown,
            }
        }
        if plain.len() > MAX_ALTERNATIVES { Self::Unknown } else { Self::Either(plain.into()) }
    }

    /// [`Origin::either`], field by field. Objects inside these are not followed.
    fn either_object(origins: &[Self]) -> Self {
        if origins.len() > MAX_ALTERNATIVES {
            return Self::Unknown;
        }
        let plain = |origin: Self| if matches!(origin, Self::Object(_)) { Self::Unknown } else { origin };
        let rests = origins.iter().map(|origin| {
            if let Self::Object(object) = origin { object.rest.clone() } else { origin.clone() }
        });
        origins.iter().flat_map(Self::built_fields).fold(Self::either(rests), |merged, (name, _)| {
            merged.with(name, Self::either(origins.iter().map(|origin| plain(origin.get(name)))))
        })
    }

    /// The fields that stages have set on it.
    pub fn built_fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        let fields = if let Self::Object(object) = self { Some(&object.fields) } else { None };
        fields.into_iter().flatten().map(|(name, origin)| (name.as_str(), origin))
    }

    pub fn has_only_built_fields(&self) -> bool {
        matches!(self, Self::Object(object) if matches!(object.rest, Self::Absent))
    }

    pub fn stored(&self) -> Option<&StoredField> {
        if let Self::Stored(field) = self { Some(field) } else { None }
    }

    fn depth(&self) -> usize {
        if let Self::Object(object) = self { object.depth } else { 0 }
    }
}
