//! Finds the conditions of a filter that no row meets.

use bson::{Bson, Document, doc};

use super::point::Point;
use super::profile::quote;
use super::values::Wanted;
use super::{Inquiry, MAX_HINTS};
use crate::base::document::{all_of, find_key_in, only_field, path};
use crate::model::pipeline::{Operand, Origin, StoredField, Tracer, comparison, conjuncts};

/// The most conditions of one filter that are tried.
const MAX_CONDITIONS: usize = 12;
/// Where a computed operand is put, to look at its values.
const COMPUTED: &str = "computed";

/// A condition that asks something of one field.
struct Test {
    field: String,
    /// What computes `field` and what to call that, where it is no field of the rows.
    expression: Option<(Bson, String)>,
    wanted: Wanted,
}

impl Inquiry<'_> {
    /// Why no row at `point` meets `filter`.
    pub(super) async fn explain_filter(&self, point: &Point, filter: &Document) -> Vec<String> {
        let matching = |conditions: &[Document]| point.then(doc! { "$match": all_of(conditions.to_vec()) });
        let conditions = conjuncts(filter);
        if let [only] = &conditions[..] {
            return self.explain_condition(point, only).await;
        }
        let mut reasons = Vec::new();
        let mut untried = None;
        for condition in conditions.iter().take(MAX_CONDITIONS) {
            match self.prober.has_rows(&matching(std::slice::from_ref(condition))).await {
                Some(false) if reasons.len() < MAX_HINTS => {
                    reasons.extend(self.explain_condition(point, condition).await)
                }
                None => untried = untried.or(Some(condition)),
                Some(_) => {}
            }
        }
        if !reasons.is_empty() {
            return reasons;
        }

        let mut reason = String::from("No row meets all of the filter's conditions.");
        if let Some(condition) = untried {
            // It is slow to find a row that meets it, so there may be none.
            reason.extend(self.way_out(point, condition).await.map(|way_out| format!(" {way_out}")));
            return vec![reason];
        }
        for last in 1..conditions.len().min(MAX_CONDITIONS) {
            if self.prober.has_rows(&matching(&conditions[..=last])).await == Some(false) {
                let (met, unmet) = (all_of(conditions[..last].to_vec()), &conditions[last]);
                reason = format!(
                    "Rows match {}, and others match {}, but none matches both.",
                    quote(&met.into()),
                    quote(&unmet.into())
                );
                let way_out = self.way_out(&matching(&conditions[..last]), unmet).await;
                reason.extend(way_out.map(|way_out| format!(" Among the first: {way_out}")));
                break;
            }
        }
        vec![reason]
    }

    /// Why no row at `point` meets `condition`, which has one key.
    async fn explain_condition(&self, point: &Point, condition: &Document) -> Vec<String> {
        if let Ok(branches) = condition.get_array("$or") {
            let mut reasons = Vec::new();
            for branch in branches.iter().filter_map(Bson::as_document).take(MAX_HINTS) {
                reasons.extend(Box::pin(self.explain_filter(point, branch)).await.into_iter().take(1));
            }
            reasons.dedup();
            return reasons;
        }
        if let Some((array, Bson::Document(test))) = only_field(condition)
            && let Some(("$elemMatch", Bson::Document(inner))) = only_field(test)
            && !inner.is_empty()
            && !array.starts_with('$')
            && !inner.keys().any(|key| key.starts_with('$'))
        {
            let elements = point
                .then(doc! { "$match": { array: { "$type": "array" } } })
                .then(doc! { "$unwind": format!("${array}") });
            let filter = inner.iter().map(|(field, test)| (path::join(array, field), test.clone())).collect();
            if self.prober.has_rows(&elements).await == Some(true) {
                return Box::pin(self.explain_filter(&elements, &filter)).await;
            }
        }
        if let Some((field, Bson::Document(test))) = only_field(condition)
            && let Some(("$all", Bson::Array(values))) = only_field(test)
            && values.len() > 1
        {
            let each: Vec<Document> = values.iter().map(|value| doc! { field: value }).collect();
            return Box::pin(self.explain_filter(point, &doc! { "$and": each })).await;
        }
        let unmet = format!("No row matches {}.", quote(&condition.into()));
        vec![match self.way_out(point, condition).await {
            // Repair has said the same of a misspelt field, and the two must not both be given.
            Some(way_out) if way_out.starts_with("The field ") => way_out,
            // `values` asks this of its field by itself.
            Some(way_out) if condition.values().eq([&doc! { "$exists": true, "$ne": [] }.into()]) => way_out,
            Some(way_out) => format!("{unmet} {way_out}"),
            None => unmet,
        }]
    }

    /// What the rows at `point` hold in place of what `condition` asks for.
    async fn way_out(&self, point: &Point, condition: &Document) -> Option<String> {
        let sized =
            only_field(condition).filter(|(_, test)| find_key_in(test, &|key| key == "$size").is_some());
        let sized = sized.map(|(field, _)| field.to_owned()).filter(|field| !field.starts_with('$'));
        for field in fields_read_by(condition.get("$expr")).into_iter().chain(sized) {
            if self.prober.profile(point, &field).await?.values.is_empty() {
                return Some(self.explain_missing(point, &field, &[]).await);
            }
        }
        let Test { field, expression, wanted } = Test::of(condition)?;
        match expression {
            Some((expression, name)) => {
                let computed = point.then(doc! { "$project": { &field: expression } });
                Some(
                    self.explain_values(&computed, &field, &wanted)
                        .await?
                        .replace(&format!("`{field}`"), &name),
                )
            }
            None => self.explain_values(point, &field, &wanted).await,
        }
    }
}

impl Test {
    fn of(condition: &Document) -> Option<Self> {
        if let Some((operator, [left, right])) = comparison(condition) {
            let constant = |operand| match (Operand::of(operand), operand) {
                (Operand::Constant(value), _) => Some(value),
                (_, Bson::Array(items))
                    if items.iter().all(|item| matches!(Operand::of(item), Operand::Constant(_))) =>
                {
                    Some(operand)
                }
                _ => None,
            };
            let (subject, value) =
                constant(right).map(|value| (left, value)).or_else(|| Some((right, constant(left)?)))?;
            let wanted = Wanted::of_operator(operator, value);
            return Some(match Operand::of(subject) {
                Operand::Field(field) => Self { field: field.to_owned(), expression: None, wanted },
                _ => Self {
                    field: COMPUTED.to_owned(),
                    expression: Some((subject.clone(), "The expression".into())),
                    wanted,
                },
            });
        }
        let (field, test) = only_field(condition).filter(|(field, _)| !field.starts_with('$'))?;
        if let Some(size) = test.as_document().and_then(|tests| tests.get("$size")) {
            let array = format!("${field}");
            let length = doc! { "$cond": [{ "$isArray": &array }, { "$size": &array }, null] };
            let expression = Some((length.into(), format!("The length of `{field}`")));
            return Some(Self {
                field: COMPUTED.to_owned(),
                expression,
                wanted: Wanted::Beyond(size.clone()),
            });
        }
        Some(Self { field: field.to_owned(), expression: None, wanted: Wanted::of(test) })
    }
}

/// The first few fields of the row that `expression` reads.
fn fields_read_by(expression: Option<&Bson>) -> Vec<String> {
    let mut read: Vec<StoredField> = Vec::new();
    Tracer::new(&mut read)
        .expression(&mut expression.cloned().unwrap_or_default(), &Origin::documents_of(""));
    read.dedup();
    read.into_iter().take(3).map(|field| field.path).collect()
}
