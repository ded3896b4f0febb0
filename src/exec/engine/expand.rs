//! Loads the documents that declared relations point at.

use bson::{Bson, Document, RawDocument, doc};
use futures::FutureExt;
use futures::future::BoxFuture;
use indexmap::IndexMap;

use super::{Engine, Job};
use crate::access::acl::Expansion;
use crate::base::document::{path, single};
use crate::base::error::Result;
use crate::model::pipeline::check_is_data;

/// For each relation of one page.
const MAX_RELATED_DOCUMENTS: usize = 10_000;

impl Engine {
    /// For each parent, a field for each relation. Empty where there is nothing to expand.
    pub(super) async fn related(
        &self,
        job: &Job<'_>,
        parents: &[&RawDocument],
        expansions: &[Expansion],
        hints: &mut Vec<String>,
    ) -> Result<Vec<Document>> {
        if expansions.is_empty() {
            return Ok(Vec::new());
        }
        let parents = parents
            .iter()
            .map(|parent| Ok(Document::try_from(*parent)?.into()))
            .collect::<Result<Vec<Bson>>>()?;
        self.load_relations(job, &parents, expansions, hints).await
    }

    fn load_relations<'a>(
        &'a self,
        job: &'a Job<'_>,
        parents: &'a [Bson],
        expansions: &'a [Expansion],
        hints: &'a mut Vec<String>,
    ) -> BoxFuture<'a, Result<Vec<Document>>> {
        async move {
            let mut fields = vec![Document::new(); parents.len()];
            for expansion in expansions {
                let values = self.load_relation(job, parents, expansion, hints).await?;
                fields
                    .iter_mut()
                    .zip(values)
                    .for_each(|(fields, value)| drop(fields.insert(&expansion.relation.name, value)));
            }
            Ok(fields)
        }
        .boxed()
    }

    /// The relation's value for each parent.
    async fn load_relation(
        &self,
        job: &Job<'_>,
        parents: &[Bson],
        expansion: &Expansion,
        hints: &mut Vec<String>,
    ) -> Result<Vec<Bson>> {
        let Expansion { relation, target, nested } = expansion;
        let breadth = if relation.is_to_many() { self.settings.limits.max_expand_breadth } else { 1 };
        // Parents with the same references share a lookup.
        let (mut lookups, mut slots) = (IndexMap::new(), Vec::new());
        for parent in parents {
            let mut references = Vec::new();
            flatten(path::gather(parent, relation.local_field()).unwrap_or_default(), &mut references);
            let filter = single(relation.foreign_field(), doc! { "$in": &references });
            let lookup = target.find(
                filter.clone(),
                doc! { "_id": 1 },
                breadth.saturating_add(relation.is_to_many().into()),
            )?;
            slots.push(if references.is_empty() {
                None
            } else {
                Some(lookups.insert_full(filter.to_vec()?, lookup).0)
            });
        }
        let mut groups = self
            .lookup(&lookups.into_values().collect::<Vec<_>>(), MAX_RELATED_DOCUMENTS, job.deadline)
            .await?;
        let cut = format!(
            "`{}` holds only the first {breadth} related documents. Query `{}` for all of them.",
            relation.name, relation.target.coll
        );
        if groups.iter().any(|group| group.len() > breadth as usize) && !hints.contains(&cut) {
            hints.push(cut);
        }
        groups.iter_mut().for_each(|group| group.truncate(breadth as usize));
        if !nested.is_empty() {
            let children: Vec<Bson> = groups.iter().flatten().map(Bson::from).collect();
            let deeper = self.load_relations(job, &children, nested, hints).await?;
            groups.iter_mut().flatten().zip(deeper).for_each(|(child, fields)| child.extend(fields));
        }
        let value = |slot: Option<usize>| {
            let group = slot.and_then(|slot| groups.get(slot)).map_or(&[][..], Vec::as_slice);
            if relation.is_to_many() {
                group.iter().collect()
            } else {
                group.first().map_or(Bson::Null, Bson::from)
            }
        };
        Ok(slots.into_iter().map(value).collect())
    }
}

/// A stored reference is data: one that would act as a pattern or an operator refers to nothing.
fn flatten(value: Bson, references: &mut Vec<Bson>) {
    match value {
        Bson::Array(items) => items.into_iter().for_each(|item| flatten(item, references)),
        Bson::Null | Bson::Undefined => {}
        reference => references.extend(check_is_data("", &reference).is_ok().then_some(reference)),
    }
}
