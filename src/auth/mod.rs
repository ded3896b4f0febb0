//! Who is calling. What they may do is for `acl` to say.

mod authenticator;
mod passwords;
mod principal;

pub(crate) use authenticator::Authenticator;
pub(crate) use passwords::Passwords;
pub use principal::Principal;
pub(crate) use principal::{Confinement, Credential};
