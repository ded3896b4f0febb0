//! What a caller may do. Only this module can make an [`Authorized`], and the engine takes nothing else.
//!
//! One three-valued evaluator serves both real requests, where nothing is unknown, and the catalog.

mod accounts;
mod apps;
mod condition;
mod evaluate;
mod explain;
mod gate;
mod index;
mod operand;
mod permission;
mod pipelines;
mod reads;
mod scope;
mod streams;
#[cfg(test)]
mod tests;
mod variable;
mod writes;

pub(crate) use condition::Predicate;
pub(crate) use gate::{Gate, Grant, Standing};
pub(crate) use index::Acl;
pub(crate) use permission::Permission;
pub(crate) use reads::{Expansion, Source};
pub(crate) use scope::Scope;

/// An operation that permissions allow, with the restrictions that they put on it.
#[derive(Clone, Debug)]
pub(crate) struct Authorized<T> {
    operation: T,
    scope: Scope,
}

impl<T> Authorized<T> {
    pub fn operation(&self) -> &T {
        &self.operation
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub fn into_parts(self) -> (T, Scope) {
        (self.operation, self.scope)
    }
}
