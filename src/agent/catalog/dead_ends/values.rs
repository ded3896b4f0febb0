//! Says what a field holds in place of what was asked for: near values, another type or format, or its range.

use bson::{Bson, doc};

use super::Inquiry;
use super::point::Point;
use super::profile::{Profile, is_comparable, quote, quote_all};
use crate::base::document::{elements, path};
use crate::base::ejson::dates;
use crate::base::likeness::{Guess, plain_text};
use crate::model::pipeline::Origin;
use crate::model::schema::{Field, FieldType, Sensitivity, sensitivity_along, text_format};

/// A field with no more values than this has them all listed.
const MAX_LISTED: usize = 12;
const MAX_NEAREST: usize = 3;
/// From here up, a value is near enough that no other field is searched for the guess.
const CLOSE: f64 = 0.85;

/// What a condition asks of its field.
pub(super) enum Wanted {
    OneOf(Vec<Bson>),
    /// A pattern, as the words that are in it.
    Pattern(Vec<Bson>),
    /// A range with this bound.
    Beyond(Bson),
    Other,
}

impl Wanted {
    /// `test` is what a filter has under a field.
    pub fn of(test: &Bson) -> Self {
        let operators = test.as_document().into_iter().flatten().filter(|(key, _)| key.starts_with('$'));
        let mut asked = operators.map(|(operator, operand)| Self::of_operator(operator, operand)).peekable();
        if asked.peek().is_none() {
            return Self::of_operator("$eq", test);
        }
        asked.find(|wanted| !matches!(wanted, Self::Other)).unwrap_or(Self::Other)
    }

    pub fn of_operator(operator: &str, operand: &Bson) -> Self {
        match (operator, operand) {
            ("$regex", Bson::String(pattern)) => Self::words_of(pattern),
            (_, Bson::RegularExpression(regex)) => Self::words_of(regex.pattern.as_str()),
            ("$elemMatch", test) => Self::of(test),
            ("$eq" | "$in" | "$all", values) => {
                let plain: Vec<Bson> = elements(values)
                    .iter()
                    .filter(|value| plain_text(value).is_some())
                    .take(5)
                    .cloned()
                    .collect();
                if plain.is_empty() { Self::Other } else { Self::OneOf(plain) }
            }
            ("$gt" | "$gte" | "$lt" | "$lte", bound) if plain_text(bound).is_some() => {
                Self::Beyond(bound.clone())
            }
            _ => Self::Other,
        }
    }

    fn words_of(pattern: &str) -> Self {
        let plain = |branch: &str| {
            let text = ["(?i)", r"\b", r"\s", r"\d", r"\w"]
                .iter()
                .fold(branch.to_owned(), |text, class| text.replace(class, " "));
            Bson::from(text.replace(|letter: char| r"^$.*+?()[]{}\".contains(letter), " ").trim())
        };
        Self::Pattern(pattern.split('|').take(5).map(plain).collect())
    }

    pub fn values(&self) -> &[Bson] {
        match self {
            Self::OneOf(values) | Self::Pattern(values) => values,
            Self::Beyond(bound) => std::slice::from_ref(bound),
            Self::Other => &[],
        }
    }

    /// The values that another field might hold.
    fn exact_values(&self) -> &[Bson] {
        if matches!(self, Self::Beyond(_)) { &[] } else { self.values() }
    }
}

/// Which of a field's values a hint may quote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quotable {
    Any,
    /// Only what the caller has all but typed.
    Close,
    Nothing,
}

impl Inquiry<'_> {
    /// What `field` holds at `point`, where no row has what is `wanted`.
    pub(super) async fn explain_values(&self, point: &Point, field: &str, wanted: &Wanted) -> Option<String> {
        let mut profile = self.prober.profile(point, field).await?;
        let mut nearest = self.nearest(&profile, wanted.exact_values());
        let is_close =
            |nearest: &[(f64, Bson)]| nearest.first().is_some_and(|(likeness, _)| *likeness >= CLOSE);
        if profile.is_partial
            && !is_close(&nearest)
            && let Some(whole) = self.prober.whole_profile(point, field).await
        {
            nearest = self.nearest(&whole, wanted.exact_values());
            profile = whole;
        }
        if profile.values.is_empty() {
            if profile.has_nulls {
                return Some(format!("{}`{field}` is always null.", profile.scope()));
            }
            return Some(self.explain_missing(point, field, wanted.exact_values()).await);
        }

        let quotable = self.quotable(point, field, &profile);
        let is_found = is_close(&nearest);
        nearest.retain(|(likeness, _)| {
            quotable == Quotable::Any || (quotable == Quotable::Close && *likeness >= CLOSE)
        });
        let guess = wanted.values().first();
        let mut sentences =
            Vec::from_iter(guess.and_then(|guess| other_type_or_format(field, &profile, guess, wanted)));
        if let Wanted::OneOf(guesses) = wanted {
            sentences.extend(self.held_as_text(point, field, guesses).await);
            sentences.extend(day_for_midnight(guesses));
        }
        if guess.is_some() && profile.types() == [FieldType::Object] {
            sentences.push(self.fields_inside(point, field).await);
        }
        if !is_found && let Some(holder) = self.holder_of(point, wanted.exact_values(), field).await {
            sentences.push(holder);
        }
        if is_found && !nearest.is_empty() {
            // Of several guesses, each keeps its nearest.
            nearest.retain(|(likeness, _)| *likeness >= CLOSE || wanted.values().len() > 1);
            sentences.push(format!("`{field}` has {}.", quote_all(nearest.iter().map(|(_, value)| value))));
        } else if quotable == Quotable::Any {
            sentences.extend(overview(field, &profile, wanted, &nearest));
        } else if quotable == Quotable::Close && guess.is_some_and(|guess| guess.as_str().is_some()) {
            sentences.push(format!("`values` with `like` finds how `{field}` is spelt."));
        }
        if sentences.is_empty() { None } else { Some(sentences.join(" ")) }
    }

    /// Says so if some row holds one of `guesses` as text. Repair converts text where its sample of the field had none.
    async fn held_as_text(&self, point: &Point, field: &str, guesses: &[Bson]) -> Option<String> {
        let text = guesses.iter().filter(|guess| guess.as_str().is_none()).find_map(plain_text)?;
        let is_converted =
            self.known.type_of(&point.rows().get(field)).is_some_and(|kind| kind != FieldType::String);
        if !is_converted || !self.prober.has_rows(&point.then(doc! { "$match": { field: &text } })).await? {
            return None;
        }
        let pattern = doc! { "$regex": format!("^{}$", regex::escape(&text)) };
        Some(format!("Some rows hold it as text, which {} matches.", quote(&pattern.into())))
    }

    /// The values that are most like any of `guesses`, the nearest first. Numbers are alike only if they are equal.
    pub(super) fn nearest(&self, profile: &Profile, guesses: &[Bson]) -> Vec<(f64, Bson)> {
        let mut nearest = Vec::new();
        for guessed in guesses {
            let Some(guess) = plain_text(guessed).as_deref().map(Guess::new) else { continue };
            let is_text = |value: &Bson| value.as_str().is_some() && guessed.as_str().is_some();
            let in_time = profile.values.iter().take_while(|_| self.prober.time_left().is_some());
            let scored = in_time.filter_map(|value| Some((guess.likeness(value)?, value)));
            let mut alike: Vec<_> =
                scored.filter(|(likeness, value)| is_text(value) || *likeness == 1.0).collect();
            alike.sort_by(|one, other| other.0.total_cmp(&one.0));
            let each = (MAX_NEAREST / guesses.len()).max(1);
            nearest.extend(alike.into_iter().take(each).map(|(likeness, value)| (likeness, value.clone())));
        }
        nearest.sort_by(|one, other| other.0.total_cmp(&one.0));
        nearest.dedup_by(|one, other| one.1 == other.1);
        nearest
    }

    pub(super) fn quotable(&self, point: &Point, field: &str, profile: &Profile) -> Quotable {
        let described = Field { types: profile.types().into_iter().collect(), ..Field::default() };
        let values = Vec::from_iter(profile.values.iter().take(200));
        let sensitivity = |collection: &str, path: &str| {
            sensitivity_along(collection, &path::without_positions(path), &described, &values)
        };
        let mut found = vec![sensitivity(point.collection(), field)];
        match point.rows().get(field) {
            Origin::Stored(stored) => found.push(sensitivity(&stored.collection, &stored.path)),
            // Text may have been computed from any field that the stages read.
            _ if described.types.contains(&FieldType::String) => {
                found
                    .extend(point.fields_read().iter().map(|read| sensitivity(&read.collection, &read.path)));
            }
            _ => {}
        }
        if !self.quotes_values || found.contains(&Some(Sensitivity::Secret)) {
            Quotable::Nothing
        } else if found.contains(&Some(Sensitivity::Personal)) {
            Quotable::Close
        } else {
            Quotable::Any
        }
    }
}

/// A day without a time is its midnight, which few rows have.
fn day_for_midnight(guesses: &[Bson]) -> Option<String> {
    let midnight = *guesses.iter().filter_map(Bson::as_datetime).find(|at| dates::is_midnight(**at))?;
    let day = doc! { "$gte": dates::format(midnight)?, "$lt": dates::format(dates::next_day(midnight))? };
    Some(format!("A day alone is its midnight; the whole day is {}.", quote(&day.into())))
}

/// Says so if `guess` has another type than the field, or is a date that is written in another way.
fn other_type_or_format(field: &str, profile: &Profile, guess: &Bson, wanted: &Wanted) -> Option<String> {
    let format = profile.format();
    let holds = format.map(|format| match format {
        "number" => format!("`{field}` holds numbers as text, which compares letter by letter."),
        _ => format!("`{field}` holds dates as text, written {format}."),
    });
    if profile.holds_type_of(guess) {
        let is_written_so = text_format(&[guess])
            .is_some_and(|own| format.is_some_and(|format| own.contains(format) || format.contains(own)));
        let sorts_as_meant = format.is_some_and(|format| format.starts_with("YYYY-"));
        let misleads = !is_written_so || (matches!(wanted, Wanted::Beyond(_)) && !sorts_as_meant);
        return holds.filter(|_| misleads && guess.as_str().is_some());
    }
    let stored = Vec::from_iter(profile.types().into_iter().map(FieldType::name)).join(" or ");
    let given = if matches!(wanted, Wanted::Pattern(_)) {
        "a pattern, which matches only text".to_owned()
    } else {
        format!("a value of type {}", FieldType::of(guess).name())
    };
    let mismatch = format!("`{field}` is of type {stored}, but the filter compares it with {given}.");
    Some(holds.map_or_else(|| mismatch.clone(), |holds| format!("{mismatch} {holds}")))
}

/// The values of a field, where none is close to what is wanted.
fn overview(field: &str, profile: &Profile, wanted: &Wanted, nearest: &[(f64, Bson)]) -> Option<String> {
    let (scope, commonest) =
        (profile.scope(), profile.values.iter().find(|value| plain_text(value).is_some())?);
    let guess = wanted.values().first().filter(|guess| profile.holds_type_of(guess)).unwrap_or(commonest);
    let is_ordered =
        guess.as_str().is_none() || profile.format().is_some_and(|format| format.starts_with("YYYY-"));
    let is_few = profile.values.len() <= MAX_LISTED;
    let is_bound = matches!(wanted, Wanted::Beyond(_));
    if is_ordered
        && (is_bound || !is_few)
        && let Some((least, greatest)) = profile.range(guess)
    {
        if least == greatest {
            return Some(format!("{scope}`{field}` is always {}.", quote(least)));
        }
        return Some(format!("{scope}`{field}` runs from {} to {}.", quote(least), quote(greatest)));
    }
    let near = nearest.iter().map(|(_, value)| value);
    let others = profile
        .values
        .iter()
        .filter(|value| plain_text(value).is_some() && !near.clone().any(|near| near == *value));
    Some(if is_few {
        format!("{scope}`{field}` has only {}.", quote_all(near.clone().chain(others)))
    } else if nearest.is_empty() {
        format!(
            "`{field}` has values such as {}.",
            quote_all(others.filter(|value| is_comparable(value, guess)).take(5))
        )
    } else {
        format!("The nearest values of `{field}` are {}.", quote_all(near))
    })
}
