//! Drafts what makes a collection searchable.

use bson::{Document, doc};
use futures::TryStreamExt;
use mongodb::Client;

use crate::base::namespace::Namespace;
use crate::model::search::TextIndex;

/// Whether `ns` has a text index. A view has none, and a login may be unable to tell.
pub(super) async fn has_words(client: &Client, ns: &Namespace) -> bool {
    let database = client.database(&ns.db);
    let listing =
        async { database.run_cursor_command(doc! { "listIndexes": &ns.coll }).await?.try_collect().await };
    listing
        .await
        .is_ok_and(|indexes: Vec<Document>| indexes.iter().any(|index| TextIndex::read(index).is_some()))
}

/// Every caller sees an example, so it quotes no stored text.
pub(super) fn example() -> Document {
    doc! { "description": "The best matches for some words", "action": "search", "args": { "text": "words to look for" } }
}

/// Names the `fields` as vectors in `metadata`, unless that names some already. Returns what the operator must add.
pub(super) fn add_vectors(metadata: &mut Document, fields: &[String]) -> Option<String> {
    if fields.is_empty() || metadata.contains_key("vectorSearch") {
        return None;
    }
    metadata
        .insert("vectorSearch", Vec::from_iter(fields.iter().map(|field| doc! { "embeddingField": field })));
    Some(format!(
        "These fields look like embeddings: {}. To search them with text, add `textField` and `provider` under `vectorSearch`.",
        fields.join(", ")
    ))
}
