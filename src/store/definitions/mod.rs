//! The definitions and accounts that the cluster holds, kept current by a watcher.

mod accounts;
mod fetch;
mod health;
mod store;
mod watcher;

pub(crate) use accounts::User;
pub(crate) use store::{Change, Store};
pub(crate) use watcher::Watcher;
