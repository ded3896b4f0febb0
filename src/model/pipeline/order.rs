//! What stages do to the order of rows and to their ids, which paging rests on.

use bson::{Bson, Document, doc};

use super::stages::{FieldEffect, RowOrder, Stage};
use super::{Origin, Tracer};
use crate::base::document::{as_number, elements, path};

/// The rows that a read of a collection or a view starts from.
#[derive(Clone, Debug)]
pub(crate) struct RowSource {
    /// `Unchanged` for rows as they are stored.
    pub order: RowOrder,
    /// Whether each row has an `_id` of its own.
    pub has_distinct_ids: bool,
    /// Whether the rows come from groups, which MongoDB gives in another order each time.
    pub is_grouped: bool,
    /// The fields that the rows are sorted by, if the rows still have them.
    pub sort: Option<Document>,
}

impl RowSource {
    /// What `stages` make of a collection's documents.
    pub fn after(stages: &[Document]) -> Self {
        let order_of = |stage: &Document| Stage::of(stage).0.order;
        let last_to_order = stages.iter().rposition(|stage| order_of(stage) != RowOrder::Unchanged);
        let is_grouped =
            stages.iter().any(|stage| matches!(order_of(stage), RowOrder::Unordered | RowOrder::ByCount));
        let last_to_change_ids =
            stages.iter().rev().map(Stage::of).find(|(stage, body)| !keeps_ids(stage, body));
        Self {
            order: last_to_order.map_or(RowOrder::Unchanged, |last| order_of(&stages[last])),
            has_distinct_ids: last_to_change_ids.is_none_or(|(stage, _)| {
                stage.fields == FieldEffect::Groups || stage.order == RowOrder::ByCount
            }),
            is_grouped,
            sort: last_to_order.and_then(|last| sort_after(&stages[last], &stages[last + 1..])),
        }
    }

    /// Whether the order means something, so that only a caller's own `sort` may replace it.
    pub fn is_ordered(&self) -> bool {
        matches!(self.order, RowOrder::Sorted | RowOrder::ByCount | RowOrder::Ranked)
    }

    /// Whether MongoDB may choose among tied rows, which it does differently under each limit.
    pub fn may_tie(&self) -> bool {
        self.is_ordered() || !self.has_distinct_ids
    }
}

/// Stages that sort by `sort`, and then by each whole row, so that only equal rows tie.
pub(crate) fn total_order(sort: &Document) -> [Document; 3] {
    let mut keys: Document =
        sort.iter().map(|(field, direction)| (path::join("row", field), direction.clone())).collect();
    keys.insert("whole", 1);
    [
        doc! { "$replaceWith": { "row": "$$ROOT", "whole": "$$ROOT" } },
        doc! { "$sort": keys },
        doc! { "$replaceWith": "$row" },
    ]
}

/// The keys of the stage `sorting`, under the names that they have after the `later` stages.
fn sort_after(sorting: &Document, later: &[Document]) -> Option<Document> {
    let keys = match Stage::of(sorting) {
        (Stage { order: RowOrder::Sorted, .. }, keys) => keys.as_document()?.clone(),
        (Stage { order: RowOrder::ByCount, .. }, _) => doc! { "count": -1 },
        _ => return None,
    };
    let rows = Tracer::new(&mut ()).pipeline(&mut later.to_vec().into(), Origin::documents_of(""));
    let renamed = |(key, direction): (String, Bson)| {
        let is_key = |name: &&str| {
            rows.get(name).stored().is_some_and(|field| field.collection.is_empty() && field.path == key)
        };
        let name =
            [key.as_str()].into_iter().chain(rows.built_fields().map(|(name, _)| name)).find(is_key)?;
        as_number(&direction).map(|_| (name.to_owned(), direction))
    };
    keys.into_iter().map(renamed).collect()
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
