//! Follows fields through expressions.

use bson::{Bson, Document};

use super::trace::holds_fields;
use super::{Operand, Origin, Site, Test, Tracer};
use crate::base::document::{elements, only_field};
use crate::model::schema::FieldType;

/// How an operator's result follows from its operands.
#[derive(Clone, Copy)]
enum Yields {
    Type(FieldType),
    /// Its first two operands are compared, and it gives this type.
    Comparison(FieldType),
    /// Its first operand, or a part of that array.
    First,
    /// One of its operands, or their elements.
    Any,
    /// The operand with this name, or a part of it.
    Named(&'static str),
}

/// Names, separated by spaces. An operator that is not here, or in [`Tracer::operator`], may give anything.
const RESULTS: [(&str, Yields); 13] = [
    ("$eq $ne $gt $gte $lt $lte $in $setEquals $setIsSubset", Yields::Comparison(FieldType::Boolean)),
    ("$cmp $indexOfArray", Yields::Comparison(FieldType::Integer)),
    (
        "$and $or $not $toBool $isArray $isNumber $anyElementTrue $allElementsTrue",
        Yields::Type(FieldType::Boolean),
    ),
    (
        "$size $count $toInt $toLong $strLenCP $strLenBytes $year $month $week $dayOfMonth $dayOfWeek $dayOfYear $hour \
         $minute $second $millisecond $isoWeek $isoWeekYear $isoDayOfWeek $dateDiff $rank $denseRank $documentNumber",
        Yields::Type(FieldType::Integer),
    ),
    (
        "$sum $avg $multiply $divide $mod $abs $ceil $floor $round $trunc $pow $sqrt $toDouble $stdDevPop $stdDevSamp $median",
        Yields::Type(FieldType::Number),
    ),
    ("$toDecimal", Yields::Type(FieldType::Decimal)),
    (
        "$toDate $dateAdd $dateSubtract $dateTrunc $dateFromString $dateFromParts",
        Yields::Type(FieldType::Date),
    ),
    ("$toObjectId", Yields::Type(FieldType::ObjectId)),
    (
        "$toString $toLower $toUpper $concat $trim $ltrim $rtrim $substr $substrCP $substrBytes $split $dateToString \
         $replaceOne $replaceAll $type",
        Yields::Type(FieldType::String),
    ),
    ("$first $last $push $addToSet $arrayElemAt $slice $reverseArray $locf $linearFill", Yields::First),
    ("$min $max $ifNull $concatArrays $setUnion", Yields::Any),
    ("$firstN $lastN $minN $maxN $sortArray", Yields::Named("input")),
    ("$top $bottom $topN $bottomN $shift", Yields::Named("output")),
];

impl Tracer<'_> {
    /// Where the value of `expression` comes from, on `rows`.
    pub fn expression(&mut self, expression: &mut Bson, rows: &Origin) -> Origin {
        match expression {
            Bson::String(text) if text.starts_with('$') => {
                let origin = self.reference(text, rows);
                self.observer.reads(&origin);
                origin
            }
            Bson::Array(items) => Origin::either(self.each(items, rows)),
            Bson::Document(fields) if holds_fields(fields) => self.object(fields, rows),
            Bson::Document(operator) => {
                // A window function has the key `window` beside it.
                let call = operator.iter_mut().find(|(name, _)| name.starts_with('$'));
                call.map_or(Origin::Unknown, |(name, operands)| self.operator(name, operands, rows))
            }
            Bson::Null => Origin::Absent,
            constant => Origin::Typed(FieldType::of(constant)),
        }
    }

    fn reference(&self, text: &str, rows: &Origin) -> Origin {
        let Some(variable) = text.strip_prefix("$$") else { return rows.get(&text[1..]) };
        let (name, path) = variable.split_once('.').unwrap_or((variable, ""));
        match (self.variables.iter().rfind(|(known, _)| known == name), name) {
            (Some((_, origin)), _) => origin.get(path),
            (None, "ROOT" | "CURRENT") => rows.get(path),
            (None, "NOW") => Origin::Typed(FieldType::Date),
            (None, "REMOVE") => Origin::Absent,
            (None, _) => Origin::Unknown,
        }
    }

    fn each(&mut self, expressions: &mut [Bson], rows: &Origin) -> Vec<Origin> {
        expressions.iter_mut().map(|expression| self.expression(expression, rows)).collect()
    }

    /// An object whose fields are expressions.
    pub(super) fn object(&mut self, fields: &mut Document, rows: &Origin) -> Origin {
        fields.iter_mut().fold(Origin::Absent, |made, (name, value)| {
            // A field that is null is still there.
            let origin = if *value == Bson::Null { Origin::Unknown } else { self.expression(value, rows) };
            made.with(name, origin)
        })
    }

    pub(super) fn option(&mut self, options: &mut Document, name: &str, rows: &Origin) -> Origin {
        options.get_mut(name).map_or(Origin::Absent, |expression| self.expression(expression, rows))
    }

    /// Brings into scope the variables of a `let`.
    pub(super) fn bind(&mut self, variables: Option<&mut Bson>, rows: &Origin) {
        let variables = variables.and_then(Bson::as_document_mut).into_iter().flat_map(Document::iter_mut);
        let bound: Vec<_> =
            variables.map(|(name, value)| (name.clone(), self.expression(value, rows))).collect();
        self.variables.extend(bound);
    }

    fn operator(&mut self, name: &str, operands: &mut Bson, rows: &Origin) -> Origin {
        match (name, operands) {
            ("$literal", _) => Origin::Unknown,
            ("$let" | "$map" | "$filter" | "$reduce", Bson::Document(options)) => {
                self.with_variables(name, options, rows)
            }
            ("$cond", Bson::Array(parts)) => Origin::either(self.each(parts, rows).into_iter().skip(1)),
            ("$cond", Bson::Document(parts)) => {
                let parts = self.object(parts, rows);
                Origin::either([parts.get("then"), parts.get("else")])
            }
            ("$switch", Bson::Document(parts)) => {
                let parts = self.object(parts, rows);
                Origin::either([parts.get("branches.then"), parts.get("default")])
            }
            ("$convert", Bson::Document(options)) => {
                self.object(options, rows);
                let kind = options.get_str("to").ok().and_then(FieldType::named);
                kind.filter(|_| options.len() == 2).map_or(Origin::Unknown, Origin::Typed)
            }
            ("$regexMatch" | "$regexFind" | "$regexFindAll", Bson::Document(options)) => {
                let subject = self.object(options, rows).get("input");
                if let Some(field) = options.get("input").and_then(name_of)
                    && let Some(operand) = options.get_mut("regex")
                {
                    let mut test = Test {
                        name: &field,
                        subject: &subject,
                        operator: "$regex",
                        operand,
                        site: Site::Expression,
                    };
                    self.observer.tests(&mut test);
                }
                if name == "$regexMatch" { Origin::Typed(FieldType::Boolean) } else { Origin::Unknown }
            }
            ("$setIntersection" | "$setDifference", Bson::Array(sets)) => {
                let origins = self.each(sets, rows);
                self.compare(name, sets, &origins);
                if name == "$setDifference" {
                    origins.into_iter().next().unwrap_or(Origin::Unknown)
                } else {
                    Origin::Unknown
                }
            }
            ("$mergeObjects", Bson::Array(objects)) => {
                let mut origins = self.each(objects, rows).into_iter();
                let first = origins.next().unwrap_or(Origin::Unknown);
                origins.fold(first, |merged, next| match &next {
                    Origin::Object(_) if next.has_only_built_fields() => next
                        .built_fields()
                        .fold(merged, |merged, (field, origin)| merged.with(field, origin.clone())),
                    _ => Origin::either([merged, next]),
                })
            }
            (_, operands) => self.listed_operator(name, operands, rows),
        }
    }

    fn listed_operator(&mut self, name: &str, operands: &mut Bson, rows: &Origin) -> Origin {
        let operands = match operands {
            Bson::Array(operands) => operands.as_mut_slice(),
            operand => std::slice::from_mut(operand),
        };
        let origins = self.each(operands, rows);
        let first = origins.first().cloned().unwrap_or(Origin::Unknown);
        if let ("$sum" | "$avg", [operand]) = (name, &*operands) {
            self.observer.adds_up(name, operand, &first);
        }
        let row = RESULTS.iter().find(|(names, _)| names.split_whitespace().any(|known| known == name));
        match row.map(|(_, yields)| *yields) {
            Some(Yields::Type(kind)) => Origin::Typed(kind),
            Some(Yields::Comparison(kind)) => {
                self.compare(name, operands, &origins);
                Origin::Typed(kind)
            }
            Some(Yields::First) => first,
            Some(Yields::Any) => Origin::either(origins),
            Some(Yields::Named(option)) => first.get(option),
            // Plus or minus a number, a date stays a date.
            None if name == "$add" || name == "$subtract" => {
                let is_number = |origin: &Origin| matches!(origin, Origin::Typed(kind) if kind.is_numeric());
                let mut others = origins.into_iter().filter(|origin| !is_number(origin));
                match (others.next(), others.next()) {
                    (None, _) => Origin::Typed(FieldType::Number),
                    (Some(only), None) => only,

                    _ => Origin::Unknown,
                }
            }
            None => Origin::Unknown,
        }
    }

    fn with_variables(&mut self, name: &str, options: &mut Document, rows: &Origin) -> Origin {
        let outer = self.variables.len();
        let input = self.option(options, "input", rows);
        self.bind(options.get_mut("vars"), rows);
        if name != "$let" {
            self.variables.push((options.get_str("as").unwrap_or("this").to_owned(), input.clone()));
        }
        if name == "$reduce" {
            self.variables.push(("value".into(), Origin::Unknown));
        }
        self.option(options, "cond", rows);
        let computed = self.option(options, "in", rows);
        self.variables.truncate(outer);
        match name {
            "$filter" => input,
            "$reduce" => Origin::Unknown,
            _ => computed,
        }
    }

    /// Reports whichever of the first two operands is a literal as compared with the other.
    fn compare(&mut self, operator: &str, operands: &mut [Bson], origins: &[Origin]) {
        let ([left, right, ..], [of_left, of_right, ..]) = (operands, origins) else { return };
        if let Some(name) = name_of(left) {
            self.literal(&name, of_left, right);
            self.test(&name, of_left, operator, right);
        }
        if let Some(name) = name_of(right) {
            self.literal(&name, of_right, left);
            self.test(&name, of_right, mirrored(operator), left);
        }
        let (name, subject, other, of_other) = match (name_of(left), name_of(right)) {
            (Some(name), _) => (name, of_left, &*right, of_right),
            (None, Some(name)) => (name, of_right, &*left, of_left),
            (None, None) => {
                return [left, right]
                    .into_iter()
                    .filter_map(|side| side.as_str())
                    .for_each(|text| self.observer.compares_only_text(text));
            }
        };
        match Operand::of(other) {
            // It may just have been converted.
            Operand::Constant(value) => {
                self.observer.orders(&name, subject, &Origin::Typed(FieldType::of(value)), Some(value));
            }
            _ if other.as_array().is_some() => {}
            _ => self.observer.orders(&name, subject, of_other, None),
        }
    }

    fn test(&mut self, name: &str, subject: &Origin, operator: &str, operand: &mut Bson) {
        let is_constant = |part: &Bson| matches!(Operand::of(part), Operand::Constant(_));
        if operand.as_document().is_none() && elements(operand).iter().all(is_constant) {
            self.observer.tests(&mut Test { name, subject, operator, operand, site: Site::Expression });
        }
    }

    /// Reports the parts of `expression` that are constant.
    pub(super) fn literal(&mut self, name: &str, subject: &Origin, expression: &mut Bson) {
        match expression {
            Bson::String(text) if text.starts_with('$') => {}
            Bson::Array(items) => items.iter_mut().for_each(|item| self.literal(name, subject, item)),
            Bson::Document(operator) => {
                if let Some(value) = operator.get_mut("$literal") {
                    self.observer.compares(name, subject, value);
                } else if let Some(choices) = operator.get_mut("$ifNull") {
                    self.literal(name, subject, choices);
                }
            }
            value => self.observer.compares(name, subject, value),
        }
    }
}

/// What to call an expression that is no literal: its field, or its operator.
fn name_of(expression: &Bson) -> Option<String> {
    match expression {
        Bson::String(text) if text.starts_with("$$") => Some(text.clone()),
        Bson::String(text) => text.strip_prefix('$').map(str::to_owned),
        Bson::Document(operator) => only_field(operator).map(|(name, _)| name.to_owned()),
        _ => None,
    }
}

/// The comparison that says the same with its operands swapped.
fn mirrored(operator: &str) -> &str {
    match operator {
        "$gt" => "$lt",
        "$gte" => "$lte",
        "$lt" => "$gt",
        "$lte" => "$gte",
        same => same,
    }
}
