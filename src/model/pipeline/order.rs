//! What stages do to the order of rows and to their ids, which paging rests on.

use bson::{Bson, Document};

use super::stages::{FieldEffect, RowOrder, Stage};
use crate::base::document::{elements, path};

/// The rows that a read of a collection or a view starts from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowSource {
    /// `Unchanged` for rows as they are stored.
    pub order: RowOrder,
    /// Whether each row has an `_id` of its own.
    pub has_distinct_ids: bool,
}

impl RowSource {
    /// What `stages` make of a collection's documents.
    pub fn after(stages: &[Document]) -> Self {
        let mut orders = stages.iter().rev().map(|stage| Stage::of(stage).0.order);
        let last_to_change_ids =
            stages.iter().rev().map(Stage::of).find(|(stage, body)| !keeps_ids(stage, body));
        Self {
            order: orders.find(|order| *order != RowOrder::Unchanged).unwrap_or(RowOrder::Unchanged),
            has_distinct_ids: last_to_change_ids.is_none_or(|(stage, _)| stage.fields == FieldEffect::Groups),
        }
    }

    /// Whether the order means something, so that only a caller's own `sort` may replace it.
    pub fn is_ordered(self) -> bool {
        matches!(self.order, RowOrder::Sorted | RowOrder::ByCount | RowOrder::Ranked)
    }

    /// Whether MongoDB may choose among tied rows, which it does differently under each limit.
    pub fn may_tie(self) -> bool {
        self.is_ordered() || !self.has_distinct_ids
    }
}

fn keeps_ids(stage: &Stage, body: &Bson) -> bool {
    let is_other = |field: &str| path::root(field) != "_id";
    match stage.fields {
        FieldEffect::Keeps => true,
        FieldEffect::Drops => elements(body).iter().filter_map(Bson::as_str).all(is_other),
        FieldEffect::Sets | FieldEffect::Projects => {
            body.as_document().is_some_and(|fields| fields.keys().all(|key| is_other(key)))
        }
        FieldEffect::Joins => {
            body.as_document().is_some_and(|options| options.get_str("as").is_ok_and(is_other))
        }
        _ => false,
    }
}
