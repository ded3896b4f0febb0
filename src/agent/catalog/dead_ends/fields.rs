//! Says why the rows lack a field, and finds the field that does hold a value.

use bson::{Bson, Document, doc};

use super::Inquiry;
use super::point::Point;
use super::profile::{Profile, quote};
use super::values::Quotable;
use crate::base::document::path;
use crate::base::likeness::SAME_WORDS;
use crate::base::nearest::nearest;
use crate::model::pipeline::{FieldEffect, Origin, Stage};
use crate::model::schema::{Field, FieldType, Fields, values_at};

const MAX_NAMED_FIELDS: usize = 12;
/// The most fields that are searched for a value.
const MAX_SEARCHED_FIELDS: usize = 60;

impl Inquiry<'_> {
    /// Why no row at `point` has a value in `field`. `wanted` are the values that were looked for there.
    pub(super) async fn explain_missing(&self, point: &Point, field: &str, wanted: &[Bson]) -> String {
        if let Some((map, _)) = field.split_once(".*") {
            return format!(
                "In a context, `*` stands for any key of `{map}`. Name one key, or read them all with `$objectToArray`."
            );
        }
        if let Some(dropped) = self.explain_dropped(point, field) {
            return dropped;
        }
        let fills_field = |stage: &Document| {
            let (kind, body) = Stage::of(stage);
            let output = body.as_document().and_then(|options| options.get_str("as").ok());
            kind.fields == FieldEffect::Joins && output.is_some_and(|output| path::is_within(field, output))
        };
        if let Some(index) = point.stages.iter().rposition(fills_field)
            && let Some(reason) = self.explain_join(point, index).await
        {
            return reason;
        }

        let fields =
            self.prober.sample(point).await.map(|rows| Fields::from_documents(&rows)).unwrap_or_default();
        if let Some((array, last)) = field.rsplit_once('.')
            && path::is_position(last)
            && fields.get(array).is_some_and(|array| array.types.contains(&FieldType::Array))
        {
            return format!("No row has that many elements in `{array}`.");
        }
        let origin = point.rows().get(field);
        let known = origin
            .stored()
            .and_then(|stored| Some((self.known.of_collection(&stored.collection)?, &stored.path)));
        let unseen = known.and_then(|(known, path)| known.unknown_field_hint(path));
        // Repair has named the field that was meant.
        if known.is_some_and(|(known, path)| path == field && known.meant_by(path).is_some()) {
            return unseen.unwrap_or_default();
        }
        if fields.get(field).is_some() {
            return format!("`{field}` is empty in every row that gets this far.");
        }
        let mut sentences = vec![
            unseen
                .filter(|hint| !hint.contains("Did you mean"))
                .unwrap_or_else(|| format!("No row has `{field}` here.")),
        ];
        let names = || fields.iter().map(|(name, _)| name);
        let leaf = field.rsplit('.').next().unwrap_or(field);
        match (
            self.holder_of(point, wanted, field).await,
            nearest(field, names()).or_else(|| nearest(leaf, names())),
        ) {
            (Some(holder), _) => sentences.push(holder),
            (None, Some(meant)) => sentences.push(format!("Did you mean `{meant}`?")),
            (None, None) => sentences
                .extend(name_children(&fields, &fields.resolve(field).unwrap_or_else(|parent| parent))),
        }
        sentences.join(" ")
    }

    /// Says so if an earlier stage has dropped `field`, and under which name it lives on.
    fn explain_dropped(&self, point: &Point, field: &str) -> Option<String> {
        let (index, before) = point.dropped(field)?;
        let (rows, stage) =
            (point.rows(), format!("stage {} (`{}`)", index + 1, Stage::of(&point.stages[index]).0.name));
        let inner = rows.built_fields().flat_map(|(outer, origin)| {
            origin.built_fields().map(move |(name, origin)| (path::join(outer, name), origin))
        });
        let present = rows.built_fields().map(|(name, origin)| (name.to_owned(), origin)).chain(inner);
        let present: Vec<_> = present.filter(|(_, origin)| !matches!(origin, Origin::Absent)).collect();
        let is_same = |origin: &Origin| before.stored().is_some() && origin.stored() == before.stored();
        let never_was = before.stored().is_some_and(|stored| {
            self.known.of_collection(&stored.collection).is_some_and(|known| known.is_unseen(&stored.path))
        });
        let cause = if never_was {
            format!("The rows of {stage} have no `{field}`.")
        } else {
            format!("`{field}` was dropped by {stage}.")
        };
        let names = || present.iter().map(|(name, _)| name.as_str());
        Some(match (present.iter().find(|(_, origin)| is_same(origin)), nearest(field, names())) {
            (Some((name, _)), _) => format!("{cause} It is now `{name}`."),
            (None, Some(meant)) => format!("{cause} Did you mean `{meant}`?"),
            (None, None) if rows.has_only_built_fields() => {
                format!("{cause} What is left is {}.", list(names()))
            }
            (None, None) => cause,
        })
    }

    /// Names the fields of the objects in `field`.
    pub(super) async fn fields_inside(&self, point: &Point, field: &str) -> String {
        let fields =
            self.prober.sample(point).await.map(|rows| Fields::from_documents(&rows)).unwrap_or_default();
        name_children(&fields, field).unwrap_or_else(|| "Name a field inside it.".into())
    }

    /// Names a field other than `except` that holds one of `values`, in any case. Numbers turn up anywhere, so they are not looked for.
    pub(super) async fn holder_of(&self, point: &Point, values: &[Bson], except: &str) -> Option<String> {
        let values: Vec<Bson> = values.iter().filter(|value| is_distinctive(value)).cloned().collect();
        let (holder, found) = self.find_holder(point, &values, except).await?;
        let profile = Profile { values: vec![found.clone()], has_nulls: false, is_partial: true };
        Some(match self.quotable(point, &holder, &profile) {
            // That a secret has some value is as good as quoting it.
            Quotable::Nothing if self.quotes_values => return None,
            Quotable::Nothing => format!("`{holder}` has that value."),
            Quotable::Any | Quotable::Close => format!("`{holder}` has {}.", quote(&found)),
        })
    }

    /// A field that holds one of `values`, and that value as it is stored.
    pub(super) async fn find_holder(
        &self,
        point: &Point,
        values: &[Bson],
        except: &str,
    ) -> Option<(String, Bson)> {
        let first = values.first()?;
        let rows = self.prober.sample(point).await?;
        let fields = Fields::from_documents(&rows);
        let holds_such =
            |field: &Field| field.value_types().any(|kind| kind.compares_with(FieldType::of(first)));
        let searched = fields
            .iter()
            .filter(|(name, field)| *name != except && holds_such(field) && !name.contains(['*', '$']));
        let searched: Vec<&str> = searched.map(|(name, _)| name).take(MAX_SEARCHED_FIELDS).collect();
        let best_in = |rows: &[Document]| {
            let candidates = searched.iter().filter_map(|name| {
                let stored = values_at(rows, name).into_iter().cloned().collect();
                let (likeness, value) = self
                    .nearest(&Profile { values: stored, has_nulls: false, is_partial: true }, values)
                    .into_iter()
                    .next()?;
                Some((likeness, *name, value))
            });
            let best = candidates.reduce(|best, next| if next.0 > best.0 { next } else { best });
            best.filter(|(likeness, ..)| *likeness >= SAME_WORDS)
                .map(|(_, name, value)| (name.to_owned(), value))
        };
        if let Some(found) = best_in(&rows) {
            return Some(found);
        }
        let in_any_case = |value: &Bson| match value
            .as_str()
            .map(|text| bson::raw::CString::try_from(format!("^{}$", regex::escape(text))))
        {
            Some(Ok(pattern)) => bson::Regex { pattern, options: bson::raw::cstr!("i").into() }.into(),
            _ => value.clone(),
        };
        let spellings: Vec<Bson> = values.iter().map(in_any_case).collect();
        let branches: Vec<Document> =
            searched.iter().map(|name| doc! { *name: { "$in": &spellings } }).collect();
        if branches.is_empty() {
            return None;
        }
        best_in(
            &self.prober.rows(point, [doc! { "$match": { "$or": branches } }, doc! { "$limit": 1 }]).await?,
        )
    }
}

fn is_distinctive(value: &Bson) -> bool {
    match value {
        Bson::String(text) => {
            text.chars().nth(1).is_some() && text.len() <= 200 && text.parse::<f64>().is_err()
        }
        _ => matches!(value, Bson::ObjectId(_)),
    }
}

/// Names the fields right under `parent`, which may be empty.
fn name_children(fields: &Fields, parent: &str) -> Option<String> {
    let names = fields.iter().map(|(name, _)| name);
    let children: Vec<&str> =
        names.filter(|name| name.rsplit_once('.').map_or("", |(above, _)| above) == parent).collect();
    if children.is_empty() { None } else { Some(format!("The rows have {}.", list(children))) }
}

fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut quoted: Vec<String> =
        names.into_iter().take(MAX_NAMED_FIELDS + 1).map(|name| format!("`{name}`")).collect();
    if let Some(last) = quoted.get_mut(MAX_NAMED_FIELDS) {
        *last = "and more".into();
    }
    quoted.join(", ")
}
