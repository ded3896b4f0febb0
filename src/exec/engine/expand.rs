//! Loads the documents that declared relations point at. Each is held once, however many parents share it, and is
//! copied into a parent only when that is known to fit the result.

use std::borrow::Cow;

use bson::{Bson, RawArrayBuf, RawBson, RawDocument, RawDocumentBuf, doc};
use futures::FutureExt;
use futures::future::BoxFuture;
use indexmap::{IndexMap, IndexSet};

use super::lookup::Allowance;
use super::{Engine, Job};
use crate::access::acl::{Authorized, Expansion};
use crate::base::document::{path, single};
use crate::base::ejson::write_document;
use crate::base::error::Result;
use crate::model::metadata::Relation;
use crate::model::pipeline::check_is_data;
use crate::request::operation::Lookup;

/// For each relation of one page.
const MAX_RELATED_DOCUMENTS: usize = 10_000;

/// The relations of some parents, which are named by their positions.
pub(super) struct Related<'a>(Vec<LoadedRelation<'a>>);

struct LoadedRelation<'a> {
    relation: &'a Relation,
    /// Each distinct document.
    documents: Vec<RawDocumentBuf>,
    /// For each of them, its bytes in JSON with its own relations in it.
    sizes: Vec<usize>,
    /// For each parent, positions in `documents`.
    of_parent: Vec<Vec<usize>>,
    /// The relations of `documents`.
    nested: Related<'a>,
    _charged: Allowance<'a>,
}

impl Related<'_> {
    /// About how many bytes of JSON [`Related::attach`] adds to a parent. It errs low.
    pub fn size(&self, parent: usize) -> usize {
        let sizes =
            self.0.iter().flat_map(|loaded| loaded.of_parent[parent].iter().map(|&at| loaded.sizes[at]));
        sizes.fold(0, usize::saturating_add)
    }

    /// `document`, which stands for a parent, with a field for each relation.
    pub fn attach<'d>(&self, parent: usize, document: Cow<'d, RawDocument>) -> Result<Cow<'d, RawDocument>> {
        if self.0.is_empty() {
            return Ok(document);
        }
        self.with_fields(&document, |loaded| loaded.value(parent)).map(Cow::Owned)
    }

    /// A relation takes the place of a field that has its name.
    fn with_fields(
        &self,
        document: &RawDocument,
        value: impl Fn(&LoadedRelation<'_>) -> Result<RawBson>,
    ) -> Result<RawDocumentBuf> {
        let (mut extended, mut left) = (RawDocumentBuf::new(), Vec::from_iter(&self.0));
        for field in document {
            let (key, stored) = field?;
            match left.iter().position(|loaded| loaded.relation.name == key.as_str()) {
                Some(position) => extended.append(key, value(left.remove(position))?),
                None => extended.append(key, stored),
            }
        }
        for loaded in left {
            extended.append(<&bson::raw::CStr>::try_from(loaded.relation.name.as_str())?, value(loaded)?);
        }
        Ok(extended)
    }
}

impl LoadedRelation<'_> {
    fn value(&self, parent: usize) -> Result<RawBson> {
        let mut documents = self.of_parent[parent].iter().map(|&at| {
            let document = self.nested.attach(at, Cow::Borrowed(&self.documents[at]))?;
            Ok(RawBson::Document(document.into_owned()))
        });
        if self.relation.is_to_many() {
            documents.collect::<Result<RawArrayBuf>>().map(RawBson::Array)
        } else {
            documents.next().unwrap_or(Ok(RawBson::Null))
        }
    }
}

impl Engine {
    pub(super) async fn related<'a>(
        &'a self,
        job: &'a Job<'_>,
        parents: &[&RawDocument],
        expansions: &'a [Expansion],
        hints: &mut Vec<String>,
    ) -> Result<Related<'a>> {
        let mut relations = Vec::new();
        for expansion in expansions {
            relations.push(self.load_relation(job, parents, expansion, hints).await?);
        }
        Ok(Related(relations))
    }

    /// Boxed, because it calls itself for nested relations.
    fn load_relation<'a: 'f, 'f>(
        &'a self,
        job: &'a Job<'_>,
        parents: &'f [&RawDocument],
        expansion: &'a Expansion,
        hints: &'f mut Vec<String>,
    ) -> BoxFuture<'f, Result<LoadedRelation<'a>>> {
        async move {
            let relation = &expansion.relation;
            let breadth = if relation.is_to_many() { self.settings.limits.max_expand_breadth } else { 1 };
            // One more than is shown tells that some are left out.
            let (lookups, lookup_of_parent) =
                lookups_for(parents, expansion, breadth.saturating_add(relation.is_to_many().into()))?;
            let (mut distinct, mut groups) = (IndexSet::<Vec<u8>>::new(), vec![Vec::new(); lookups.len()]);
            let (mut allowance, mut is_cut) = (Allowance::new(job.budget, MAX_RELATED_DOCUMENTS), false);
            let keep = |lookup: usize, found: &RawDocument| {
                if groups[lookup].len() < breadth as usize {
                    groups[lookup].push(distinct.insert_full(found.as_bytes().to_vec()).0);
                } else {
                    is_cut = true;
                }
                Ok(())
            };
            self.for_each_found(&lookups, &mut allowance, keep).await?;
            let cut = format!(
                "`{}` holds only the first {breadth} related documents. Query `{}` for all of them.",
                relation.name, relation.target.coll
            );
            if is_cut && !hints.contains(&cut) {
                hints.push(cut);
            }

            let documents =
                distinct.into_iter().map(RawDocumentBuf::from_bytes).collect::<Result<Vec<_>, _>>()?;
            let children: Vec<&RawDocument> = documents.iter().map(|document| &**document).collect();
            let nested = self.related(job, &children, &expansion.nested, hints).await?;
            let (mut sizes, mut json) = (Vec::new(), String::new());
            for (at, document) in documents.iter().enumerate() {
                json.clear();
                write_document(
                    &mut json,
                    &nested.with_fields(document, |_| Ok(RawBson::Int32(0)))?,
                    job.json,
                )?;
                sizes.push(json.len().saturating_add(nested.size(at)));
            }
            let of_parent = lookup_of_parent
                .into_iter()
                .map(|lookup| lookup.map(|lookup| groups[lookup].clone()).unwrap_or_default())
                .collect();
            Ok(LoadedRelation { relation, documents, sizes, of_parent, nested, _charged: allowance })
        }
        .boxed()
    }
}

/// The lookups to run, and each parent's among them. Parents with the same references share one.
type Lookups = (Vec<Authorized<Lookup>>, Vec<Option<usize>>);

fn lookups_for(parents: &[&RawDocument], expansion: &Expansion, limit: u32) -> Result<Lookups> {
    let Expansion { relation, target, .. } = expansion;
    let root = path::root(relation.local_field());
    let (mut lookups, mut of_parent) = (IndexMap::new(), Vec::new());
    for parent in parents {
        let holder = single(root, parent.get(root)?.map(Bson::try_from).transpose()?);
        let mut references = Vec::new();
        flatten(path::gather(&holder.into(), relation.local_field()).unwrap_or_default(), &mut references);
        if references.is_empty() {
            of_parent.push(None);
            continue;
        }
        let filter = single(relation.foreign_field(), doc! { "$in": references });
        let (position, _) =
            lookups.insert_full(filter.to_vec()?, target.find(filter, doc! { "_id": 1 }, limit)?);
        of_parent.push(Some(position));
    }
    Ok((lookups.into_values().collect(), of_parent))
}

/// A stored reference is data: one that would act as a pattern or an operator refers to nothing.
fn flatten(value: Bson, references: &mut Vec<Bson>) {
    match value {
        Bson::Array(items) => items.into_iter().for_each(|item| flatten(item, references)),
        Bson::Null | Bson::Undefined => {}
        reference if check_is_data("", &reference).is_ok() => references.push(reference),
        _ => {}
    }
}
