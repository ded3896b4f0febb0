//! One rule for each kind of slip in a test of a field. The tracer finds the tests, in filters and in expressions.

use bson::{Binary, Bson, Document, doc};

use super::json;
use crate::agent::catalog::known_fields::KnownFields;
use crate::base::document::{elements, find_key_in, path, single};
use crate::base::ejson::dates;
use crate::base::ids::{legacy_forms, standard_uuid};
use crate::base::nearest::nearest;
use crate::model::pipeline::{Origin, Test, flag_in, is_expression_operator, is_field_operator, is_operator};
use crate::model::schema::FieldType;

/// What a rule has to say, by when it is worth saying.
pub(super) enum Remark {
    Always(String),
    UnlessExplained(String),
    IfEmpty(String),
}

type Rule = fn(&mut Test<'_>, &KnownFields) -> Option<Remark>;

const EQUALITIES: &[&str] = &["$eq", "$ne", "$in", "$nin", "$all"];
const COMPARISONS: &[&str] = &["$eq", "$ne", "$in", "$nin", "$gt", "$gte", "$lt", "$lte"];
const PATTERNS: &[&str] = &["$regex", "$eq", "$not", "$in", "$nin"];

/// The operators that each rule looks at.
pub(super) const RULES: [(&[&str], Rule); 11] = [
    (&["$exists"], flag_as_text),
    (&["$eq", "$ne", "$in", "$nin", "$gt", "$lte"], day_alone),
    (COMPARISONS, unreadable_date),
    (COMPARISONS, expression_as_value),
    (PATTERNS, pattern_in_slashes),
    (EQUALITIES, pattern_as_text),
    (PATTERNS, pattern_on_other_type),
    (EQUALITIES, part_of_object),
    (&["$eq", "$ne"], array_for_list),
    (EQUALITIES, other_spelling),
    (EQUALITIES, legacy_uuid),
];

const MAX_LISTED: usize = 12;

/// `{"$exists": "nope"}`. A variable may also bring a readable flag here.
fn flag_as_text(test: &mut Test<'_>, _: &KnownFields) -> Option<Remark> {
    let text = test.operand.as_str()?;
    Some(Remark::Always(match flag_in(text) {
        Some(flag) => format!("The value of `{}` was in quotes, and was converted to {flag}.", test.name),
        None => format!("`$exists` takes true or false, and counts {} as true.", json(text)),
    }))
}

/// `{"$lte": "2025-01-05"}` leaves out all of that day but its first instant.
fn day_alone(test: &mut Test<'_>, known: &KnownFields) -> Option<Remark> {
    let field = test.subject.stored()?;
    let values = known.of_collection(&field.collection)?.sample.values.get(&field.path);
    let holds_times_as_text =
        values.and_then(|values| values.format).is_some_and(|format| format.contains("HH:MM"));
    let holds_times = known.sampled_at(test.subject).is_none_or(|field| field.seen.has_times);
    let day = elements(test.operand).iter().find_map(|value| match value {
        Bson::DateTime(date) if holds_times && dates::is_midnight(*date) => Some(*date),
        Bson::String(text) if holds_times_as_text && text.len() == "2025-01-05".len() => dates::parse(text),
        _ => None,
    })?;
    let [day, next] =
        [day, dates::next_day(day)].map(|date| Some(dates::format(date)?.split_once('T')?.0.to_owned()));
    let (name, day, next) = (test.name, day?, next?);
    Some(match test.operator {
        "$lte" => Remark::Always(format!(
            "A day alone is its midnight, so `{name}` leaves out the rest of {day}. To take it in, write {}.",
            json(doc! { "$lt": next })
        )),
        "$gt" => Remark::Always(format!(
            "A day alone is its midnight, so `{name}` takes in the rest of {day}. To leave it out, write {}.",
            json(doc! { "$gte": next })
        )),
        _ => Remark::UnlessExplained(format!(
            "A day alone is its midnight; all of {day} in `{name}` is {}.",
            json(doc! { "$gte": &day, "$lt": next })
        )),
    })
}

/// `{"$gte": "7 days ago"}`. Text that is a date has been converted by now.
fn unreadable_date(test: &mut Test<'_>, known: &KnownFields) -> Option<Remark> {
    let text = elements(test.operand)
        .iter()
        .filter_map(Bson::as_str)
        .find(|text| !text.is_empty() && !text.starts_with('$'))?;
    known.type_of(test.subject).filter(|kind| *kind == FieldType::Date)?;
    let now = dates::format(bson::DateTime::now())?;
    let today = now.split_once('T')?.0;
    Some(Remark::Always(format!(
        "{} cannot be read as a date for `{}`. Write it out, as in \"{today}\", which is today.",
        json(text),
        test.name
    )))
}

/// `{"$gte": {"$dateSubtract": …}}`
fn expression_as_value(test: &mut Test<'_>, _: &KnownFields) -> Option<Remark> {
    let found = find_key_in(test.operand, &is_operator)?;
    let (name, operator) = (test.name, test.operator);
    Some(Remark::Always(if is_expression_operator(found) {
        format!(
            "Outside `$expr`, `{found}` is not computed, and `{name}` is compared with it as data. Write {{\"$expr\":{{\"{operator}\":[\"${name}\",{{\"{found}\":…}}]}}}}."
        )
    } else {
        format!("Under `{operator}`, `{found}` is not an operator, and `{name}` is compared with it as data.")
    }))
}

/// A pattern as JavaScript writes it.
struct Slashed<'a> {
    body: &'a str,
    flags: String,
}

impl<'a> Slashed<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let (body, flags) = text.strip_prefix('/')?.rsplit_once('/')?;
        let is_flags = flags.len() <= 4 && flags.chars().all(|flag| "imsxgu".contains(flag));
        if body.is_empty() || !is_flags {
            None
        } else {
            Some(Self { body, flags: flags.replace(['g', 'u'], "") })
        }
    }

    /// Whether the slashes cannot be meant as text: nothing comes before `^` or after `$`, or the field has none.
    fn is_certain(&self, subject: &Origin, known: &KnownFields) -> bool {
        self.body.starts_with('^')
            || (self.body.ends_with('$') && !self.body.ends_with("\\$"))
            || known.sampled_at(subject).is_some_and(|field| !field.seen.has_slashes)
    }

    fn pattern(&self) -> String {
        if self.flags.is_empty() { self.body.to_owned() } else { format!("(?{}){}", self.flags, self.body) }
    }
}

/// `{"$regex": "/acme/i"}`
fn pattern_in_slashes(test: &mut Test<'_>, known: &KnownFields) -> Option<Remark> {
    let written = pattern_of(test)?.to_owned();
    let slashed = Slashed::of(&written)?;
    let (quoted, meant) = (json(&written), slashed.pattern());
    if !slashed.is_certain(test.subject, known) {
        let hint = format!(
            "The slashes in {quoted} are matched as text. If they only mark a pattern, write {}.",
            json(meant)
        );
        return Some(if slashed.flags.is_empty() { Remark::IfEmpty(hint) } else { Remark::Always(hint) });
    }
    match &mut *test.operand {
        Bson::RegularExpression(regex) => regex.pattern = meant.as_str().try_into().ok()?,
        Bson::String(text) => text.clone_from(&meant),
        _ => return None,
    }
    Some(Remark::Always(format!(
        "The pattern {quoted} was in slashes, and was converted to {}.",
        json(meant)
    )))
}

/// `{"name": "/acme/i"}`
fn pattern_as_text(test: &mut Test<'_>, known: &KnownFields) -> Option<Remark> {
    let (text, slashed) = elements(test.operand)
        .iter()
        .filter_map(Bson::as_str)
        .find_map(|text| Some((text, Slashed::of(text)?)))?;
    let hint = format!(
        "{} is compared as text. For a pattern, write {}.",
        json(text),
        json(doc! { "$regex": slashed.pattern() })
    );
    if slashed.is_certain(test.subject, known) { Some(Remark::Always(hint)) } else { None }
}

/// `{"$regex": "^2025-01"}` on a date.
fn pattern_on_other_type(test: &mut Test<'_>, known: &KnownFields) -> Option<Remark> {
    pattern_of(test)?;
    let kind =
        known.type_of(test.subject).filter(|kind| !matches!(kind, FieldType::String | FieldType::Regex))?;
    let remedy = match kind {
        FieldType::Date => r#"Use a range, such as {"$gte":"2025-01-01","$lt":"2025-02-01"}."#,
        FieldType::Object => "Name a field inside it.",
        _ => "Compare it with a value, or use `$regexMatch` on its `$toString` in `$expr`.",
    };
    Some(Remark::Always(format!(
        "`{}` is of type {}, but the filter compares it with a pattern, which matches only text. {remedy}",
        test.name,
        kind.name()
    )))
}

fn pattern_of<'t>(test: &'t Test<'_>) -> Option<&'t str> {
    elements(test.operand).iter().find_map(|value| match value {
        Bson::RegularExpression(regex) => Some(regex.pattern.as_str()),
        Bson::String(text) if test.operator == "$regex" && !text.starts_with('$') => Some(text),
        _ => None,
    })
}

/// `{"address": {"city": "Oslo"}}`, and `{"price": {"gt": 5}}`.
fn part_of_object(test: &mut Test<'_>, known: &KnownFields) -> Option<Remark> {
    let is_plain = |object: &&Document| !object.is_empty() && !object.keys().any(|key| key.starts_with('$'));
    let (name, object) =
        (test.name, elements(test.operand).iter().filter_map(Bson::as_document).find(is_plain)?);
    let inside = known.fields_in(test.subject);
    let lacks_dollar =
        |key: &&String| is_field_operator(&format!("${key}")) && !inside.contains(&key.as_str());
    if let Some(key) = object.keys().find(lacks_dollar) {
        return Some(Remark::Always(format!(
            "Without its `$`, `{key}` is read as a field inside `{name}`. Write `${key}`."
        )));
    }
    if object.keys().eq(inside.iter().copied()) {
        return None;
    }
    let mut leaves = Vec::new();
    path::collect_leaves("", &object.into(), &mut leaves);
    let is_array =
        known.sampled_at(test.subject).is_some_and(|field| field.types.contains(&FieldType::Array));
    let each = |parent: &str| -> Document {
        leaves
            .iter()
            .take(MAX_LISTED)
            .filter_map(|leaf| Some((path::join(parent, leaf), path::get(object, leaf)?.clone())))
            .collect()
    };
    let meant =
        if is_array && leaves.len() > 1 { single(name, doc! { "$elemMatch": each("") }) } else { each(name) };
    let hint = format!(
        "An object must equal all of `{name}`, with the same fields in the same order. To test a part, write {}.",
        json(meant)
    );
    Some(if inside.is_empty() { Remark::IfEmpty(hint) } else { Remark::Always(hint) })
}

/// `{"status": ["open", "paid"]}`
fn array_for_list(test: &mut Test<'_>, known: &KnownFields) -> Option<Remark> {
    test.operand.as_array().filter(|items| !items.is_empty())?;
    let (name, list) = (test.name, if test.operator == "$eq" { "$in" } else { "$nin" });
    Some(if known.sampled_at(test.subject)?.types.contains(&FieldType::Array) {
        Remark::IfEmpty(format!(
            "An array must equal all of `{name}`, in the same order. `$in` asks for any of its values, and `$all` for each."
        ))
    } else {
        Remark::Always(format!(
            "`{name}` is no array, so it equals none. For a list of values, use `{list}`."
        ))
    })
}

/// `{"status": "open"}` where it is `OPEN`, or where the schema lists other values.
fn other_spelling(test: &mut Test<'_>, known: &KnownFields) -> Option<Remark> {
    let (name, values) = (test.name, elements(test.operand));
    let texts = || values.iter().filter_map(Bson::as_str).filter(|text| !text.is_empty()).take(MAX_LISTED);
    for guess in texts() {
        if let Some(stored) =
            known.other_spelling(test.subject, &guess.into()).filter(|stored| !values.contains(stored))
        {
            return Some(Remark::UnlessExplained(format!(
                "`{name}` has {}, and not {}.",
                json(stored),
                json(guess)
            )));
        }
    }
    let (guess, listed) =
        texts().find_map(|guess| Some((guess, known.listed_without(test.subject, guess)?)))?;
    let real = match nearest(guess, listed.iter().filter_map(serde_json::Value::as_str)) {
        Some(meant) => json(meant),
        None => Vec::from_iter(listed.iter().take(MAX_LISTED).map(ToString::to_string)).join(", "),
    };
    Some(Remark::Always(format!("The schema of `{name}` lists {real}, and not {}.", json(guess))))
}

/// A UUID, where an old driver stored them under another subtype and perhaps in another byte order.
fn legacy_uuid(test: &mut Test<'_>, known: &KnownFields) -> Option<Remark> {
    let order = known.sampled_at(test.subject)?.seen.legacy_uuids?;
    let mut values = elements(test.operand).to_vec();
    let uuids: Vec<_> = values.iter().filter_map(standard_uuid).collect();
    if uuids.is_empty() {
        return None;
    }
    let is_array = test.operand.as_array().is_some();
    let list = match test.operator {
        "$in" | "$nin" if is_array => Some(test.operator),
        "$eq" if test.may_list && !is_array => Some("$in"),
        "$ne" if test.may_list && !is_array => Some("$nin"),
        _ => None,
    };
    if let Some(list) = list {
        values.extend(uuids.into_iter().flat_map(legacy_forms));
        (test.operator, *test.operand) = (list, values.into());
    } else {
        let in_order = |value: Bson| {
            standard_uuid(&value)
                .map_or(value, |uuid| Binary::from_uuid_with_representation(uuid, order).into())
        };
        let mut converted = values.into_iter().map(in_order);
        *test.operand = if is_array { converted.collect() } else { converted.next()? };
    }
    Some(Remark::Always(format!(
        "`{}` holds legacy UUIDs (subtype 3), so its value was converted to match them.",
        test.name
    )))
}

/// Says so if `operator`, a sum or an average, would find no number in `operand`, or would skip some as text.
pub(super) fn no_numbers(
    operator: &str,
    operand: &Bson,
    origin: &Origin,
    known: &KnownFields,
) -> Option<String> {
    let nothing = if operator == "$sum" { "0" } else { "null" };
    let what = match operand.as_str().map(|text| text.strip_prefix('$').ok_or(text)) {
        Some(Ok(field)) => format!("`{field}`"),
        Some(Err(text)) => {
            let meant = if text.parse::<f64>().is_ok() { text.to_owned() } else { json(format!("${text}")) };
            return Some(format!(
                "{} is just text, so its `{operator}` is always {nothing}. Write {meant}.",
                json(text)
            ));
        }
        None => "The expression".to_owned(),
    };
    let kinds = || known.sampled_at(origin).into_iter().flat_map(|field| field.value_types());
    let remedy = match known.type_of(origin) {
        None if kinds().any(|kind| kind == FieldType::String) => {
            return Some(format!(
                "{what} holds text in some rows, which `{operator}` skips. Convert it with `$convert`."
            ));
        }
        Some(FieldType::String) => "Convert it with `$toDouble`.",
        Some(FieldType::Boolean) => r#"To count, write {"$cond": […, 1, 0]}."#,
        Some(FieldType::Object) => "Name a number inside it, or count an array with `$size`.",
        Some(kind) if !kind.is_numeric() => "It takes only numbers.",
        _ => return None,
    };
    Some(format!(
        "{what} is of type {}, so its `{operator}` is always {nothing}. {remedy}",
        known.type_of(origin)?.name()
    ))
}
