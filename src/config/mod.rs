//! What an operator can configure.

pub(crate) mod mount;
pub(crate) mod settings;
