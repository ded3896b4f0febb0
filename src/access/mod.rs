//! Who is calling, and what they may do.

pub(crate) mod acl;
pub(crate) mod auth;
