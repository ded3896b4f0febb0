//! An entry of a collection's `rels`.

use bson::Document;
use bson::doc;

use crate::base::namespace::Namespace;
use crate::model::problem::Reader;

const CARDINALITIES: [&str; 4] = ["ONE_TO_ONE", "MANY_TO_ONE", "ONE_TO_MANY", "MANY_TO_MANY"];

/// A link from one collection's documents to another's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Relation {
    pub name: String,
    pub cardinality: &'static str,
    /// Whether this side holds the reference. Otherwise the target does.
    pub owning: bool,
    pub target: Namespace,
    reference: String,
}

impl Relation {
    pub(super) fn read(entry: &mut Reader<'_, '_>, db: &str) -> Option<Self> {
        let name = entry.require("rel").text("rel");
        if name.is_some_and(|name| {
            name.is_empty() || name.starts_with(['$', '_']) || name.contains(['.', ',', '\0'])
        }) {
            entry.error("rel", "must be a plain field name");
        }
        let cardinality = entry.require("type").choice("type", &CARDINALITIES, |name| name);
        let role = entry.require("role").choice("role", &["OWNING", "INVERSE"], |name| name);
        let (target_db, target_coll) =
            (entry.text("target-db"), entry.require("target-coll").text("target-coll"));
        // RESTHeart also takes a JSONPath, such as `$.lines.[*].item`.
        let reference = entry
            .require("ref-field")
            .text("ref-field")?
            .trim_start_matches("$.")
            .replace(".[*]", "")
            .replace("[*]", "");
        if reference.split('.').any(|segment| segment.is_empty() || segment.starts_with('$')) {
            entry.error("ref-field", "must be a field's path");
        }
        let target = Namespace::new(target_db.unwrap_or(db), target_coll?);
        Some(Self {
            name: name?.to_owned(),
            cardinality: cardinality?,
            owning: role? == "OWNING",
            target,
            reference,
        })
    }

    /// A link from the field `reference` to the `_id` of `target`.
    pub fn owning(name: String, reference: String, is_to_many: bool, target: Namespace) -> Self {
        let cardinality = if is_to_many { "MANY_TO_MANY" } else { "MANY_TO_ONE" };
        Self { name, cardinality, owning: true, target, reference }
    }

    /// Its entry in the `rels` of a collection in its target's database.
    pub fn to_entry(&self) -> Document {
        doc! {
            "rel": &self.name,
            "type": self.cardinality,
            "role": if self.owning { "OWNING" } else { "INVERSE" },
            "target-coll": &self.target.coll,
            "ref-field": &self.reference,
        }
    }

    /// The same link as its target sees it. It is named after `source`, which declares it, and if that name is taken
    /// also after itself.
    pub fn inverse(&self, source: &Namespace, is_taken: impl Fn(&str) -> bool) -> Self {
        let name = source.coll.replace(['.', ','], "_").trim_start_matches('_').to_owned();
        Self {
            name: if is_taken(&name) { format!("{name}_{}", self.name) } else { name },
            cardinality: match self.cardinality {
                "MANY_TO_ONE" => "ONE_TO_MANY",
                "ONE_TO_MANY" => "MANY_TO_ONE",
                same => same,
            },
            owning: !self.owning,
            target: source.clone(),
            reference: self.reference.clone(),
        }
    }

    /// Whether both join the same collection on the same fields.
    pub fn links_as(&self, other: &Self) -> bool {
        (&self.target, self.local_field(), self.foreign_field())
            == (&other.target, other.local_field(), other.foreign_field())
    }

    pub fn is_to_many(&self) -> bool {
        self.cardinality.ends_with("TO_MANY")
    }

    /// The field of this side that is matched.
    pub fn local_field(&self) -> &str {
        if self.owning { &self.reference } else { "_id" }
    }

    /// The field of the target that it is matched with.
    pub fn foreign_field(&self) -> &str {
        if self.owning { "_id" } else { &self.reference }
    }
}
