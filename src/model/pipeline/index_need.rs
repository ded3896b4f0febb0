//! The index that would serve a read: the fields that it sets equal, then those that it sorts by, then its ranges.

use bson::{Bson, Document};

use super::{Operand, Stage, comparison, conjuncts, join_keys, stages_of};
use crate::base::document::{all_of, as_number, elements, single};
use crate::base::ejson::{JsonMode, to_json};
use crate::base::namespace::Namespace;

/// The most fields that advice names for one index.
const MAX_KEYS: usize = 4;

/// What one part of a read asks of a collection's indexes.
#[derive(Clone, Debug)]
pub(crate) struct IndexNeed {
    pub ns: Namespace,
    pub equal: Vec<String>,
    pub sort: Document,
    pub ranges: Vec<String>,
}

impl IndexNeed {
    /// One need, or one for each branch where the filter is an `$or`. None where no index could help.
    fn of_find(ns: &Namespace, filter: &Document, sort: &Document) -> Vec<Self> {
        let mut need = Self { ns: ns.clone(), equal: Vec::new(), sort: Document::new(), ranges: Vec::new() };
        let conditions = conjuncts(filter);
        conditions.iter().for_each(|condition| need.add(condition));
        if !need.narrows()
            && let Some(branches) = conditions.iter().find_map(|condition| condition.get_array("$or").ok())
        {
            let branches = branches.iter().filter_map(Bson::as_document);
            return branches.flat_map(|branch| Self::of_find(ns, branch, &Document::new())).collect();
        }
        let is_plain =
            |(field, order): &(&String, &Bson)| !field.starts_with('$') && as_number(order).is_some();
        let sorted = sort.iter().take_while(is_plain).filter(|(field, _)| !need.equal.contains(field));
        need.sort = sorted.map(|(field, order)| (field.clone(), order.clone())).collect();
        if need.narrows() || !need.sort.is_empty() { vec![need] } else { Vec::new() }
    }

    /// The needs of the opening `$match` and `$sort` stages.
    pub fn of_opening(ns: &Namespace, stages: &[Document]) -> Vec<Self> {
        let filters: Vec<Document> =
            stages.iter().map_while(|stage| stage.get_document("$match").ok().cloned()).collect();
        let sort = stages.get(filters.len()).and_then(|stage| stage.get_document("$sort").ok()).cloned();
        Self::of_find(ns, &all_of(filters), &sort.unwrap_or_default())
    }

    /// The needs of the opening stages, and of each join.
    pub fn of_pipeline(ns: &Namespace, stages: &[Document]) -> Vec<Self> {
        let mut needs = Self::of_opening(ns, stages);
        for (stage, body) in stages.iter().map(Stage::of) {
            let (Ok(Some(target)), Some(options)) =
                (stage.joined_collection(&ns.db, body), body.as_document())
            else {
                continue;
            };
            if let Some((_, foreign)) = join_keys(options) {
                needs.extend(Self::of_find(&target, &single(foreign, 1), &Document::new()));
            } else if let Some(Ok(nested)) = options.get("pipeline").cloned().map(stages_of) {
                needs.extend(Self::of_pipeline(&target, &nested));
            }
        }
        needs
    }

    fn add(&mut self, condition: &Document) {
        if let Some((name, operands)) = comparison(condition) {
            if let [Operand::Field(field), Operand::Constant(_) | Operand::Variable(_)] =
                operands.map(Operand::of)
            {
                self.add_test(field, name);
            }
            return;
        }
        for (field, test) in condition.iter().filter(|(field, _)| !field.starts_with('$')) {
            let operator = test.as_document().and_then(|tests| tests.keys().find(|key| key.starts_with('$')));
            match (operator.map(String::as_str), test) {
                (Some("$regex"), Bson::Document(tests)) => {
                    if tests.get_str("$regex").is_ok_and(|pattern| pattern.starts_with('^'))
                        && tests.len() == 1
                    {
                        self.add_test(field, "$gte");
                    }
                }
                (Some("$elemMatch"), Bson::Document(tests)) => {
                    for (inner, test) in
                        tests.values().flat_map(elements).filter_map(Bson::as_document).flatten()
                    {
                        if inner.starts_with('$') {
                            self.add_test(field, inner);
                        } else {
                            self.add(&single(format!("{field}.{inner}"), test.clone()));
                        }
                    }
                }
                (Some(operator), _) => self.add_test(field, operator),
                (None, Bson::RegularExpression(_)) => {}
                (None, _) => self.add_test(field, "$eq"),
            }
        }
    }

    fn add_test(&mut self, field: &str, operator: &str) {
        let fields = match operator {
            "$eq" | "$in" | "$all" => &mut self.equal,
            "$gt" | "$gte" | "$lt" | "$lte" => &mut self.ranges,
            _ => return,
        };
        if !fields.iter().any(|known| known == field) {
            fields.push(field.to_owned());
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = &String> {
        self.equal.iter().chain(self.sort.keys()).chain(&self.ranges)
    }

    /// Whether it has a condition that an index could narrow.
    pub fn narrows(&self) -> bool {
        !self.equal.is_empty() || !self.ranges.is_empty()
    }

    /// Whether an index with these `keys` narrows its conditions or, where it has none, gives its order.
    pub fn is_helped_by(&self, keys: &Document) -> bool {
        if !self.narrows() {
            return self.is_ordered_by(keys);
        }
        keys.keys().next().is_some_and(|first| self.equal.contains(first) || self.ranges.contains(first))
    }

    /// Whether an index with these `keys` leaves MongoDB nothing to scan and nothing to sort.
    pub fn is_served_by(&self, keys: &Document) -> bool {
        let is_by_id = self.equal.iter().any(|field| field == "_id");
        self.is_helped_by(keys) && (is_by_id || self.is_ordered_by(keys))
    }

    fn is_ordered_by(&self, keys: &Document) -> bool {
        let mut rest = keys.iter().skip_while(|(field, _)| self.equal.contains(field));
        let directions = self.sort.iter().map(|(field, order)| {
            let (_, indexed) = rest.next().filter(|(key, _)| *key == field)?;
            Some((as_number(order)? > 0.0) == (as_number(indexed)? > 0.0))
        });
        // An index can be read backwards.
        directions
            .collect::<Option<Vec<bool>>>()
            .is_some_and(|same| same.windows(2).all(|pair| pair[0] == pair[1]))
    }

    /// Names the index that would serve it.
    pub fn advice(&self) -> String {
        let ascending = |field: &String| (field.clone(), Bson::Int32(1));
        let ranges = self.ranges.iter().filter(|field| !self.sort.contains_key(field)).map(ascending);
        let keys: Document =
            self.equal.iter().map(ascending).chain(self.sort.clone()).chain(ranges).take(MAX_KEYS).collect();
        format!(
            "An index on `{}` with the keys {} would serve this.",
            self.ns.coll,
            to_json(&keys.into(), JsonMode::Agent)
        )
    }
}
