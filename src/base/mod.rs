//! Values and errors. Nothing here knows the product.

pub(crate) mod crypto;
pub(crate) mod document;
pub(crate) mod ejson;
pub(crate) mod error;
pub(crate) mod heavy;
pub(crate) mod ids;
pub(crate) mod likeness;
pub(crate) mod lossy;
pub(crate) mod metrics;
pub(crate) mod names;
pub(crate) mod namespace;
pub(crate) mod nearest;
pub(crate) mod quota;
pub(crate) mod raw;
pub(crate) mod shares;
pub(crate) mod urls;
pub(crate) mod vector;
pub(crate) mod yaml;
