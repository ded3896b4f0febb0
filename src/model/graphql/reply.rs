//! What an app answers: `{data, errors}`, in RESTHeart's shape.

use async_graphql::{PathSegment, Pos, QueryPathNode, QueryPathSegment, Value};
use http::StatusCode;
use serde::Serialize;

use crate::base::error::{Error, ErrorCode};

/// The most errors in one reply.
pub(super) const MAX_FAULTS: usize = 100;
/// The most errors that are spelt out when a refusal becomes one message.
const MAX_QUOTED: usize = 5;

/// A GraphQL response.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Reply {
    #[serde(skip)]
    pub status: StatusCode,
    /// Absent if the query was refused or cut off.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Fault>,
}

/// One entry of `errors`.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Fault {
    message: String,
    locations: Vec<Pos>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    path: Vec<PathSegment>,
    extensions: Extensions,
}

#[derive(Clone, Debug, Serialize)]
struct Extensions {
    classification: Classification,
    #[serde(skip)]
    code: ErrorCode,
}

/// The kind of a fault, by the names that RESTHeart's clients know.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) enum Classification {
    InvalidSyntax,
    ValidationError,
    OperationNotSupported,
    DataFetchingException,
    NullValueInNonNullableField,
    ExecutionAborted,
}

impl Reply {
    pub(super) fn executed(data: Value, errors: Vec<Fault>) -> Self {
        let status = if data == Value::Null { StatusCode::BAD_REQUEST } else { StatusCode::OK };
        Self { status, data: Some(data), errors }
    }

    pub(super) fn refused(mut errors: Vec<Fault>) -> Self {
        errors.truncate(MAX_FAULTS);
        Self { status: StatusCode::BAD_REQUEST, data: None, errors }
    }

    pub(super) fn aborted(error: &Error) -> Self {
        let fault = Fault::new(Classification::ExecutionAborted, error.to_string(), None).coded(error.code());
        Self { status: error.status(), data: None, errors: vec![fault] }
    }

    /// The errors as one failure, if there is no data to show with them.
    pub fn failure(&self) -> Option<Error> {
        if self.status == StatusCode::OK {
            return None;
        }
        let first = self.errors.first()?;
        let messages = self.errors.iter().take(MAX_QUOTED).map(|fault| match fault.locations.first() {
            Some(at) => format!("{} (line {}, column {})", fault.message, at.line, at.column),
            None => fault.message.clone(),
        });
        Some(Error::new(first.extensions.code, messages.collect::<Vec<_>>().join("; ")))
    }
}

impl Fault {
    pub fn new(
        classification: Classification,
        message: impl Into<String>,
        at: impl Into<Option<Pos>>,
    ) -> Self {
        let extensions = Extensions { classification, code: ErrorCode::InvalidArgument };
        Self {
            message: message.into(),
            locations: at.into().into_iter().collect(),
            path: Vec::new(),
            extensions,
        }
    }

    pub fn invalid(message: impl Into<String>, at: impl Into<Option<Pos>>) -> Self {
        Self::new(Classification::ValidationError, message, at)
    }

    pub fn too_large(message: String, at: impl Into<Option<Pos>>) -> Self {
        Self::invalid(message, at).coded(ErrorCode::LimitExceeded)
    }

    pub fn fetching(error: &Error, at: Pos) -> Self {
        Self::new(Classification::DataFetchingException, error.to_string(), at).coded(error.code())
    }

    pub fn at_path(mut self, path: &QueryPathNode) -> Self {
        let segments = std::iter::successors(Some(path), |node| node.parent).map(|node| match node.segment {
            QueryPathSegment::Name(name) => PathSegment::Field(name.to_owned()),
            QueryPathSegment::Index(index) => PathSegment::Index(index),
        });
        self.path = segments.collect();
        self.path.reverse();
        self
    }

    fn coded(mut self, code: ErrorCode) -> Self {
        self.extensions.code = code;
        self
    }
}

impl From<Fault> for Vec<Fault> {
    fn from(fault: Fault) -> Self {
        vec![fault]
    }
}
