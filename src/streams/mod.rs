//! Change streams for callers. Subscribers with the same pipeline share one cursor, on a pool of its own.

mod cursor;
mod event;
mod feed;
mod hub;
mod inbox;
mod poll;
mod subscription;

pub(crate) use event::{Event, LAST_EVENT_ID, token_of_event_id};
pub(crate) use hub::{Hub, Subscriber};
pub(crate) use inbox::Reason;
pub(crate) use poll::Poll;
pub(crate) use subscription::Subscription;
